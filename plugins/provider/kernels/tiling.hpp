// The ways to cut a product up for the kernel of device/tiles.cuh.
#pragma once

#include <vector>

#include "kernels/product.hpp"

namespace tensorbus::provider {

struct Tile {
  std::int64_t rows, columns;
  std::int64_t warps_down, warps_across, warps_deep;
  bool by_groups = false;  // of four warps
};

struct Tiling {
  Tiling(const Product& product, const Target& target, const Tile& shape,
         std::int64_t wanted_parts);

  std::int64_t warps() const { return tile.warps_down * tile.warps_across * tile.warps_deep; }
  /// Roughly the clock cycles that it takes beyond those of any launch.
  double estimate(const Product& product, const Target& target) const;

  Tile tile;
  std::int64_t slice_bytes, turns;
  std::int64_t parts;  // blocks that share the depth
  bool in_cluster;     // they meet in shared memory, and not in the workspace
  std::int64_t stages, ahead, shared_bytes;
  std::int64_t count, blocks;  // tiles of one matrix, and the whole grid

 private:
  void cut_depth(const Product& product, std::int64_t wanted_parts);
  void size_ring(const Target& target);
};

/// The most promising first, since only a few can be timed.
std::vector<Tiling> ranked_tilings(const Product& product, const Target& target);

}  // namespace tensorbus::provider
