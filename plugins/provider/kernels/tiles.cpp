// Sets up the kernel of device/tiles.cuh, and ranks its many shapes, since only a few can be timed.
#include <algorithm>
#include <optional>
#include <utility>

#include "kernels/device/arguments.cuh"
#include "kernels/families.hpp"
#include "kernels/product.hpp"

namespace tensorbus::provider {
namespace {

using std::to_string;

struct Tile {
  std::int64_t rows, columns;
  std::int64_t warps_down, warps_across, warps_deep;
};

constexpr std::array<Tile, 12> tile_shapes{{{128, 128, 2, 4, 1},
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

struct Tiling {
  Tiling(const Product& product, const Target& target, const Tile& shape, std::int64_t wanted_parts)
      : tile(shape) {
    const auto element = static_cast<std::int64_t>(size_of(product.dtype));
    const std::int64_t depth_bytes = product.depth * element;
    const std::int64_t share = divide_up(depth_bytes, wanted_parts);
    slice_bytes = tile.rows + tile.columns <= 96 && share >= 1024 ? 256 : 128;
    slice_bytes = std::min(slice_bytes, 16 * element * product.chunk());
    while (slice_bytes > step_bytes && slice_bytes / 2 >= share) slice_bytes /= 2;
    turns = divide_up(share, slice_bytes);
    parts = divide_up(depth_bytes, turns * slice_bytes);
    // With a short depth, warps that share it would only have more to add up.
    while (tile.warps_deep > 1 && (tile.warps_deep * step_bytes > slice_bytes ||
                                   (warps() > 4 && tile.warps_deep * step_bytes * 4 > share))) {
      tile.warps_deep /= 2;
    }
    count = divide_up(product.rows, tile.rows) * divide_up(product.columns, tile.columns);
    blocks = count * parts * product.batch;

    // Half of the shared memory is left to the next kernel, or to further blocks of this one.
    const auto room =
        static_cast<std::int64_t>(target.shared_bytes) / (target.capability < 80           ? 1
                                                          : blocks > 2 * target.processors ? 3
                                                                                           : 2);
    const std::int64_t stage = (tile.rows + tile.columns) * (slice_bytes + 16);
    const std::int64_t fitting = std::clamp<std::int64_t>(
        room / stage, target.capability < 80 ? 2 : 3, target.capability < 80 ? 2 : 6);
    stages = turns <= fitting ? turns + 1 : fitting;
    shared_bytes = std::max(std::min(stages, turns) * stage,
                            tile.warps_deep * tile.rows * (tile.columns + 8) * 4);
  }

  std::int64_t warps() const { return tile.warps_down * tile.warps_across * tile.warps_deep; }

  /// A rough time in clock cycles, from an H100's rates.
  double estimate(const Target& target) const {
    const auto real = [](std::int64_t value) { return static_cast<double>(value); };
    const double in_turn = real(divide_up(blocks, target.processors));
    const double together = std::clamp(
        real(static_cast<std::int64_t>(target.shared_bytes) / shared_bytes), 1.0, in_turn);
    const double bytes = real(turns * slice_bytes);
    const double lines = real(tile.rows + tile.columns);
    const double area = real(tile.rows * tile.columns);
    const double loading =
        std::max(in_turn / 48, real(blocks) / target.processors / 24) * lines * bytes;
    const double from_shared =
        (lines + real(tile.rows * tile.warps_across + tile.columns * tile.warps_down)) * bytes /
        128;
    const double computing = in_turn * std::max(from_shared, area * bytes / 2 / 1600);
    const double finishing = in_turn * area * real(2 + tile.warps_deep) / 24;
    double waiting = 700 + real(divide_up(turns, stages - 1)) * 500 + real(turns) * 50;
    if (parts > 1) waiting += 2000 + area * real(parts + 1) * 4 / 48;
    return std::max(loading, computing) + finishing + waiting * in_turn / together;
  }

  Tile tile;
  std::int64_t slice_bytes, turns, parts, stages, shared_bytes;
  std::int64_t count, blocks;  // tiles of one matrix, and the whole grid
};

Kernel kernel_of(const Product& product, const Tiling& tiling) {
  const Tile& tile = tiling.tile;
  const std::int64_t threads = 32 * tiling.warps();
  const std::int64_t area = tile.rows * tile.columns;
  const std::int64_t widest = static_cast<int>(vector_alignment / size_of(product.dtype));
  Writer writer(product.problem);
  product.write(
      writer, width_dividing(product.columns, std::clamp<std::int64_t>(area / threads, 2, widest)));
  writer.constants({{"chunk", product.chunk()},
                    {"column_stride", product.right.line},
                    {"columns_batch_stride", product.right.batch},
                    {"tile_rows", tile.rows},
                    {"tile_columns", tile.columns},
                    {"warps_down", tile.warps_down},
                    {"warps_across", tile.warps_across},
                    {"warps_deep", tile.warps_deep},
                    {"slice_bytes", tiling.slice_bytes},
                    {"turns", tiling.turns},
                    {"parts", tiling.parts},
                    {"stages", tiling.stages}});
  const bool is_split = tiling.parts > 1;
  return {.name = "tiles of " + to_string(tile.rows) + "x" + to_string(tile.columns) +
                  (is_split ? " in " + to_string(tiling.parts) + " parts" : ""),
          .header = "tiles.cuh",
          .function = "tiles",
          .members = writer.text(),
          .grid = {static_cast<unsigned>(tiling.count), static_cast<unsigned>(tiling.parts),
                   static_cast<unsigned>(product.batch)},
          .threads = static_cast<unsigned>(threads),
          .shared_bytes = static_cast<std::size_t>(tiling.shared_bytes),
          .workspace_bytes = is_split ? tiling.blocks * area * sizeof(float) : 0,
          .extent = static_cast<unsigned>(product.rows)};
}

}  // namespace

std::vector<Kernel> tile_kernels(const Problem& problem, const Target& target) {
  const Product product(problem);
  if (!has_tensor_cores(target, product.dtype) || !product.has_plain_columns() ||
      product.chunk() * size_of(product.dtype) < 4 || product.batch > most_blocks_deep ||
      !product.has_one_type() || problem.is_bound(0) || problem.is_bound(1)) {
    return {};
  }
  const auto time_of = [&](const Tiling& tiling) { return tiling.estimate(target); };
  std::vector<Tiling> tilings;
  for (const Tile& tile : tile_shapes) {
    const Tiling whole(product, target, tile, 1);
    if (std::cmp_greater(whole.shared_bytes, target.shared_bytes)) continue;
    tilings.push_back(whole);
    std::optional<Tiling> best;
    for (const std::int64_t parts : {2, 3, 4, 6, 8, 12, 16}) {
      const Tiling split(product, target, tile, parts);
      if (split.turns * split.slice_bytes < 256 || split.parts == 1 ||
          split.blocks > std::min<std::int64_t>(2 * target.processors, counter_bytes / 4) ||
          std::cmp_greater(split.shared_bytes, target.shared_bytes)) {
        continue;
      }
      if (!best || time_of(split) < time_of(*best)) best = split;
    }
    if (best) tilings.push_back(*best);
  }
  std::ranges::stable_sort(tilings, {}, time_of);
  std::vector<Kernel> kernels;
  kernels.reserve(tilings.size());
  for (const Tiling& tiling : tilings) kernels.push_back(kernel_of(product, tiling));
  return kernels;
}

}  // namespace tensorbus::provider
