// How the factors of device/tiles.cuh get into shared memory.
#pragma once

#include "products.cuh"

namespace tensorbus::provider {

/// Brings slices of a tile's rows and columns into a ring of `stages` in shared memory. Lines past
/// the edge are left as they are, since their sums go nowhere.
template <class P>
class Slices {
 public:
  static constexpr int stage_bytes = (P::tile_rows + P::tile_columns) * P::slice_bytes;

  TENSORBUS_INLINE Slices(const Arguments& a, unsigned first_row, unsigned first_column)
      : rows_(rows_of<P>(a, blockIdx.z)),
        columns_(static_cast<const T*>(a.at[1]) +
                 static_cast<int>(blockIdx.z) * P::columns_batch_stride +
                 static_cast<int>(first_column + line(0)) * P::column_stride),
        row_count_(min(a.extent - first_row, unsigned{P::tile_rows})),
        column_count_(P::columns % P::tile_columns == 0
                          ? P::tile_columns
                          : min(P::columns - first_column, unsigned{P::tile_columns})) {
#pragma unroll
    for (int pass = 0; pass < row_passes; ++pass)
      windows_[pass] = window_of<P>(first_row + line(pass));
  }

  TENSORBUS_INLINE static char* stage_of(unsigned turn) {
    return shared_memory() + turn % P::stages * stage_bytes;
  }

  TENSORBUS_INLINE void fetch_rows(unsigned turn) const {
    const unsigned k = k_of(turn);
    const Spot tap = tap_of<P>(k);
#pragma unroll
    for (int pass = 0; pass < row_passes; ++pass) {
      if (line(pass) >= row_count_) continue;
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
      if (line(pass) >= column_count_) continue;
      start_copy<chunk_bytes, false>(place_of(turn, P::tile_rows + line(pass)),
                                     columns_ + pass * lines * P::column_stride + (has(k) ? k : 0),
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

  TENSORBUS_INLINE static unsigned line(int pass) {
    __builtin_assume(threadIdx.x < P::threads);
    return threadIdx.x / chunks + pass * lines;
  }
  TENSORBUS_INLINE static unsigned k_of(unsigned turn) {
    if (P::parts > 1) turn += blockIdx.y * P::turns;
    return (turn * chunks + threadIdx.x % chunks) * P::chunk;
  }
  TENSORBUS_INLINE static bool has(unsigned k) {
    return P::parts * P::turns * chunks * P::chunk == P::depth || k < P::depth;
  }
  TENSORBUS_INLINE static char* place_of(unsigned turn, unsigned row) {
    return stage_of(turn) + Lines<P::slice_bytes>::offset(row, threadIdx.x % chunks * chunk_bytes);
  }

  const T* rows_;
  const T* columns_;
  unsigned row_count_, column_count_;
  Spot windows_[row_passes];
};

}  // namespace tensorbus::provider
