#include "kernels/tiling.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "kernels/device/arguments.cuh"
#include "kernels/families.hpp"

namespace tensorbus::provider {
namespace {

constexpr std::array<Tile, 12> warp_tiles{{{128, 128, 2, 4, 1},
                                           {128, 64, 4, 2, 1},
                                           {64, 128, 2, 4, 1},
                                           {64, 64, 2, 2, 2},
                                           {128, 32, 4, 1, 1},
                                           {64, 32, 2, 1, 4},
                                           {32, 64, 1, 2, 4},
                                           {128, 16, 4, 1, 1},
                                           {64, 16, 4, 1, 2},
                                           {32, 32, 2, 1, 4},
                                           {32, 16, 2, 1, 4},
                                           {16, 16, 1, 1, 4}}};
/// The bytes of each row that one instruction of the tensor cores takes.
constexpr std::int64_t step_bytes = 32;
constexpr std::int64_t largest_cluster = 8;

std::vector<Tile> tiles_for(const Product& product, const Target& target) {
  std::vector<Tile> tiles(warp_tiles.begin(), warp_tiles.end());
  // Groups would cut float32 down to TF32 without rounding.
  if (!has_warp_groups(target.capability) || size_of(product.dtype) != 2 || product.chunk() < 4)
    return tiles;
  std::int64_t fewest_tiles = product.rows + 1;
  for (const std::int64_t rows :
       {16, 24, 32, 40, 48, 56, 64, 72, 80, 96, 104, 112, 128, 144, 160, 176, 200, 224, 256}) {
    const std::int64_t count = divide_up(product.rows, rows);
    if (std::exchange(fewest_tiles, count) == count) continue;
    tiles.push_back({rows, 64, 1, 4, 2, true});
    if (rows >= 64) tiles.push_back({rows, 64, 1, 4, 1, true});
    if (product.columns > 64) tiles.push_back({rows, 128, 1, 8, 1, true});
    if (product.columns > 128 && rows <= 200) tiles.push_back({rows, 192, 1, 12, 1, true});
    if (product.columns > 192 && rows <= 144) tiles.push_back({rows, 256, 1, 16, 1, true});
  }
  return tiles;
}

}  // namespace

Tiling::Tiling(const Product& product, const Target& target, const Tile& shape,
               std::int64_t wanted_parts)
    : tile(shape) {
  cut_depth(product, wanted_parts);
  in_cluster = target.capability >= 90 && parts > 1 && parts <= largest_cluster;
  count = divide_up(product.rows, tile.rows) * divide_up(product.columns, tile.columns);
  blocks = count * parts * product.batch;
  size_ring(target);
}

void Tiling::cut_depth(const Product& product, std::int64_t wanted_parts) {
  const auto element = static_cast<std::int64_t>(size_of(product.dtype));
  const std::int64_t depth_bytes = product.depth * element;
  const std::int64_t share = divide_up(depth_bytes, wanted_parts);
  slice_bytes = 128;
  if (!tile.by_groups) {
    if (tile.rows + tile.columns <= 96 && share >= 1024) slice_bytes = 256;
    slice_bytes = std::min(slice_bytes, 16 * element * product.chunk());
    while (slice_bytes > step_bytes && slice_bytes / 2 >= share) slice_bytes /= 2;
    // With a short depth, warps that share it would only have more to add up.
    while (tile.warps_deep > 1 && (tile.warps_deep * step_bytes > slice_bytes ||
                                   (warps() > 4 && tile.warps_deep * step_bytes * 4 > share))) {
      tile.warps_deep /= 2;
    }
  }
  turns = divide_up(share, slice_bytes);
  parts = divide_up(depth_bytes, turns * slice_bytes);
}

void Tiling::size_ring(const Target& target) {
  const auto all = static_cast<std::int64_t>(target.shared_bytes);
  const std::int64_t stage = (tile.rows + tile.columns) * slice_bytes;
  const std::int64_t sums_bytes = tile.warps_deep * tile.rows * (tile.columns + 8) * 4;
  // Half of the shared memory is left to the next kernel, or to further blocks of this one.
  const std::int64_t half = all / 2 - 1024;
  std::int64_t room = blocks > 2 * target.processors ? all / 3 - 1024 : half;
  if (std::max(3 * stage, sums_bytes) > half) room = all;
  // Turing copies through registers, and so gains nothing from a longer ring.
  const std::int64_t fitting =
      target.capability < 80 ? 2 : std::clamp<std::int64_t>(room / stage, 3, 8);
  // A group reads a slice on into the next turn, if the ring can spare a stage for that.
  const std::int64_t lag = tile.by_groups && (fitting > 3 || turns <= fitting) ? 1 : 0;
  ahead = turns <= fitting ? turns : fitting - 1 - lag;
  stages = ahead + 1 + lag;
  shared_bytes = std::max(std::min(stages, turns) * stage, sums_bytes);
}

// The factors are a least-squares fit to 2,500 tilings of 80 products on an H200. There the best of
// the first four is on average within 1% of the best of all.
double Tiling::estimate(const Product& product, const Target& target) const {
  const auto real = [](std::int64_t value) { return static_cast<double>(value); };
  const std::int64_t threads = 32 * warps();
  const std::int64_t sums = tile.rows * tile.columns * tile.warps_deep;
  const std::int64_t resident = std::clamp<std::int64_t>(
      std::min(static_cast<std::int64_t>(target.shared_bytes + 1024) / (shared_bytes + 1024),
               65536 / (40 * threads + sums * 6 / 5)),
      1, 8);
  // Larger clusters leave some processors over.
  const std::int64_t idle =
      in_cluster && parts > 2 ? target.processors / (parts % 4 == 0 ? 11 : 9) : 0;
  const double each = real(divide_up(blocks, target.processors - idle));
  const double waves = std::ceil(each / real(resident));
  const double bytes = real(turns * slice_bytes);
  const double area = real(tile.rows * tile.columns);

  const std::int64_t lines =
      std::min(tile.rows, product.rows) + std::min(tile.columns, product.columns);
  double loading = real(blocks * lines) * bytes / target.processors / 84;
  loading += waves * real(divide_up(turns, ahead)) * 340;
  if (!product.is_pointwise()) loading += waves * real(tile.rows) * bytes / real(threads) * 2;
  const double lines_read = real(tile.rows * tile.warps_across + tile.columns * tile.warps_down);
  const double computing = each * bytes * (tile.by_groups ? area / 5500 : lines_read / 145);
  double finishing = each * real(sums) / 13 + waves * area / real(threads * parts) * 18;
  if (parts > 1) finishing += waves * 710 + each * area / 6;
  if (parts > 1 && !in_cluster) finishing += 1300 + area * real(parts) / 12;
  // The next kernel finds no room to start early.
  const double waiting = resident == 1 && target.capability >= 90 ? 650 : 0;
  return loading + computing + finishing + waiting;
}

std::vector<Tiling> ranked_tilings(const Product& product, const Target& target) {
  std::vector<Tiling> tilings;
  for (const Tile& tile : tiles_for(product, target)) {
    std::int64_t most_parts = 0;
    for (const std::int64_t parts : {1, 2, 3, 4, 6, 8, 12, 16}) {
      const Tiling tiling(product, target, tile, parts);
      const bool is_split_too_far =
          tiling.turns * tiling.slice_bytes < 256 ||
          tiling.blocks > std::min<std::int64_t>(2 * target.processors, counter_bytes / 4);
      if (tiling.parts <= most_parts || (tiling.parts > 1 && is_split_too_far) ||
          std::cmp_greater(tiling.shared_bytes, target.shared_bytes)) {
        continue;
      }
      most_parts = tiling.parts;
      tilings.push_back(tiling);
    }
  }
  std::ranges::stable_sort(tilings, {},
                           [&](const Tiling& tiling) { return tiling.estimate(product, target); });
  constexpr std::size_t most = 32;
  if (tilings.size() > most) tilings.erase(tilings.begin() + most, tilings.end());
  return tilings;
}

}  // namespace tensorbus::provider
