// How the factors of device/tiles.cuh get into shared memory.
#pragma once

#include "products.cuh"

namespace tensorbus::provider {

/// Brings slices of a tile's rows and columns into a ring of `stages` in shared memory. A tile that
/// hangs over the edge repeats the last row or column.
template <class P>
class Slices {
 public:
  /// The 8 rows of a matrix must lie in different banks. Warps get padded rows, and groups of warps
  /// the swizzled ones that their instruction expects.
  static constexpr int pitch = P::slice_bytes + (P::by_groups ? 0 : 16);
  static constexpr int stage_bytes = (P::tile_rows + P::tile_columns) * pitch;

  TENSORBUS_INLINE Slices(const Arguments& a, unsigned first_row, unsigned first_column)
      : rows_(rows_of<P>(a, blockIdx.z)),
        columns_(static_cast<const T*>(a.at[1]) +
                 static_cast<int>(blockIdx.z) * P::columns_batch_stride) {
#pragma unroll
    for (int pass = 0; pass < row_passes; ++pass)
      windows_[pass] = window_of<P>(min(first_row + line(pass), a.extent - 1));
#pragma unroll
    for (int pass = 0; pass < column_passes; ++pass) {
      filters_[pass] =
          static_cast<int>(min(first_column + line(pass), P::columns - 1U)) * P::column_stride;
    }
  }

  TENSORBUS_INLINE static char* stage_of(unsigned turn) {
    return shared_memory() + turn % P::stages * stage_bytes;
  }

  TENSORBUS_INLINE void fetch_rows(unsigned turn) const {
    const unsigned k = k_of(turn);
    const Spot tap = tap_of<P>(k);
#pragma unroll
    for (int pass = 0; pass < row_passes; ++pass) {
      if (P::tile_rows % lines != 0 && line(pass) >= P::tile_rows) continue;
      const bool wanted = has(k) && is_inside<P>(windows_[pass], tap);
      start_copy<chunk_bytes, (P::depth > P::channels)>(
          place_of(turn, line(pass)), rows_ + (wanted ? windows_[pass].offset + tap.offset : 0),
          wanted);
    }
  }

  TENSORBUS_INLINE void fetch_columns(unsigned turn) const {
    const unsigned k = k_of(turn);
#pragma unroll
    for (int pass = 0; pass < column_passes; ++pass) {
      if (P::tile_columns % lines != 0 && line(pass) >= P::tile_columns) continue;
      start_copy<chunk_bytes, false>(place_of(turn, P::tile_rows + line(pass)),
                                     columns_ + (has(k) ? filters_[pass] + static_cast<int>(k) : 0),
                                     has(k));
    }
  }

 private:
  using T = typename P::T;
  static constexpr int chunk_bytes = P::chunk * sizeof(T);
  static constexpr int chunks = P::slice_bytes / chunk_bytes;
  static constexpr int lines = P::threads / chunks;
  static constexpr int row_passes = (P::tile_rows + lines - 1) / lines;
  static constexpr int column_passes = (P::tile_columns + lines - 1) / lines;

  TENSORBUS_INLINE static unsigned line(int pass) { return threadIdx.x / chunks + pass * lines; }
  TENSORBUS_INLINE static unsigned k_of(unsigned turn) {
    if (P::parts > 1) turn += blockIdx.y * P::turns;
    return (turn * chunks + threadIdx.x % chunks) * P::chunk;
  }
  TENSORBUS_INLINE static bool has(unsigned k) {
    return P::parts * P::turns * chunks * P::chunk == P::depth || k < P::depth;
  }
  TENSORBUS_INLINE static char* place_of(unsigned turn, unsigned row) {
    static_assert(!P::by_groups || (pitch == 128 && lines % 8 == 0));
    const unsigned swizzle = P::by_groups ? line(0) % 8 * 16 : 0;
    return stage_of(turn) + row * pitch + (threadIdx.x % chunks * chunk_bytes ^ swizzle);
  }

  const T* rows_;
  const T* columns_;
  Spot windows_[row_passes];
  int filters_[column_passes];
};

}  // namespace tensorbus::provider
