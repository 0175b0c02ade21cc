// Sets up the kernel of device/tiles.cuh.
#include <algorithm>

#include "kernels/families.hpp"
#include "kernels/tiling.hpp"

namespace tensorbus::provider {
namespace {

using std::to_string;

void write_group_product(Writer& writer, DType dtype, std::int64_t rows) {
  const std::int64_t sums = rows / 2;
  std::string numbers;
  std::string operands;
  for (std::int64_t i = 0; i < sums; ++i) {
    numbers += (i > 0 ? ",%" : "%") + to_string(i);
    operands += ", \"+f\"(sums[" + to_string(i) + "])";
  }
  writer.procedure("multiply_add(float (&sums)[" + to_string(sums) +
                       "], unsigned long long left, unsigned long long right)",
                   "TENSORBUS_GROUP_MMA(\"m64n" + to_string(rows) + "k16.f32" +
                       (dtype == DType::float16 ? ".f16.f16 {" : ".bf16.bf16 {") + numbers +
                       "}, %" + to_string(sums) + ", %" + to_string(sums + 1) + '"' + operands +
                       ")");
}

std::string name_of(const Tiling& tiling) {
  const Tile& tile = tiling.tile;
  std::string name = "tiles of " + to_string(tile.rows) + "x" + to_string(tile.columns);
  if (tile.by_groups) name += " by " + to_string(tiling.warps() / 4) + " warp groups";
  if (tiling.parts > 1) name += " in " + to_string(tiling.parts) + " parts";
  return name;
}

Kernel kernel_of(const Product& product, const Tiling& tiling) {
  const Tile& tile = tiling.tile;
  const std::int64_t threads = 32 * tiling.warps();
  const std::int64_t area = tile.rows * tile.columns;
  const std::int64_t widest = static_cast<int>(vector_alignment / size_of(product.dtype));
  const std::int64_t each = divide_up(area, threads * (tiling.in_cluster ? tiling.parts : 1));
  Writer writer(product.problem);
  product.write(writer, width_dividing(product.columns,
                                       std::clamp<std::int64_t>(ceil_power(each), 2, widest)));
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
                    {"stages", tiling.stages},
                    {"ahead", tiling.ahead}});
  writer.flags({{"by_groups", tile.by_groups}, {"in_cluster", tiling.in_cluster}});
  if (tile.by_groups) write_group_product(writer, product.dtype, tile.rows);
  const bool uses_workspace = tiling.parts > 1 && !tiling.in_cluster;
  return {.name = name_of(tiling),
          .header = "tiles.cuh",
          .function = "tiles",
          .members = writer.text(),
          .grid = {static_cast<unsigned>(tiling.count), static_cast<unsigned>(tiling.parts),
                   static_cast<unsigned>(product.batch)},
          .threads = static_cast<unsigned>(threads),
          .shared_bytes = static_cast<std::size_t>(tiling.shared_bytes),
          .workspace_bytes = uses_workspace ? tiling.blocks * area * sizeof(float) : 0,
          .extent = static_cast<unsigned>(product.rows),
          .in_clusters = tiling.in_cluster};
}

}  // namespace

std::vector<Kernel> tile_kernels(const Problem& problem, const Target& target) {
  const Product product(problem);
  if (!has_tensor_cores(target, product.dtype) || !product.has_plain_columns() ||
      product.chunk() * size_of(product.dtype) < 4 || product.batch > most_blocks_deep ||
      !product.has_one_type() || problem.is_bound(0) || problem.is_bound(1)) {
    return {};
  }
  std::vector<Kernel> kernels;
  for (const Tiling& tiling : ranked_tilings(product, target))
    kernels.push_back(kernel_of(product, tiling));
  return kernels;
}

}  // namespace tensorbus::provider
