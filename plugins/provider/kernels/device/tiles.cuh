// Convolutions and matrix products on the tensor cores, made for small batches: tiles may be small,
// the depth may be shared among warps and among blocks, weights are on their way before the kernel
// before has ended, and any epilogue is fused.
#pragma once

#include "products.cuh"

namespace tensorbus::provider {

/// Brings slices of a tile's rows and columns into a ring of `stages` in shared memory. A tile that
/// hangs over the edge repeats the last row or column.
template <class P>
class Slices {
 public:
  /// The padding puts the 8 rows of a matrix into different banks.
  static constexpr int pitch = P::slice_bytes + 16;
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
    return stage_of(turn) + row * pitch + threadIdx.x % chunks * chunk_bytes;
  }

  const T* rows_;
  const T* columns_;
  Spot windows_[row_passes];
  int filters_[column_passes];
};

/// One warp's share of a tile's sums. Warps lie `down`, `across` and `deep`.
template <class P>
class WarpSums {
 public:
  static constexpr int pitch = P::tile_columns + 8;

  TENSORBUS_INLINE void add_slice(const char* stage) {
    constexpr int line = Slices<P>::pitch;
    const char* rows = stage + (row_ + lane_ % 16) * line + lane_ / 16 * 16 + layer_ * 32;
    const char* columns = stage + (P::tile_rows + column_ + lane_ % 8 + lane_ / 16 * 8) * line +
                          lane_ / 8 % 2 * 16 + layer_ * 32;
#pragma unroll
    for (int byte = 0; byte < P::slice_bytes; byte += 32 * P::warps_deep) {
      unsigned left[down][4];
      unsigned right[across / 2][4];
#pragma unroll
      for (int i = 0; i < down; ++i) load_matrices<false>(left[i], rows + i * 16 * line + byte);
#pragma unroll
      for (int j = 0; j < across / 2; ++j)
        load_matrices<false>(right[j], columns + j * 16 * line + byte);
#pragma unroll
      for (int i = 0; i < down; ++i) {
#pragma unroll
        for (int j = 0; j < across; ++j)
          multiply_add(typename P::T{}, sums_[i][j], left[i], right[j / 2] + j % 2 * 2);
      }
    }
  }

  /// As floats [warps_deep][tile_rows][pitch].
  TENSORBUS_INLINE void write(float* tile) const {
    float* corner =
        tile + (layer_ * P::tile_rows + row_ + lane_ / 4) * pitch + column_ + lane_ % 4 * 2;
#pragma unroll
    for (int i = 0; i < 2 * down; ++i) {
#pragma unroll
      for (int j = 0; j < across; ++j) {
        const float* pair = sums_[i / 2][j] + i % 2 * 2;
        store<2>(corner + i * 8 * pitch + j * 8, {pair[0], pair[1]});
      }
    }
  }

 private:
  static constexpr int down = P::tile_rows / P::warps_down / 16;
  static constexpr int across = P::tile_columns / P::warps_across / 8;

  unsigned lane_ = threadIdx.x % 32;
  unsigned row_ = threadIdx.x / 32 % P::warps_down * down * 16;
  unsigned column_ = threadIdx.x / 32 / P::warps_down % P::warps_across * across * 8;
  unsigned layer_ = threadIdx.x / 32 / P::warps_down / P::warps_across;
  float sums_[down][across][4] = {};
};

template <int Width, int Count>
TENSORBUS_INLINE Pack<float, Width> sum_of(const float* first, int stride) {
  Pack<float, Width> sum = load<Width>(first);
#pragma unroll
  for (int i = 1; i < Count; ++i) {
    const Pack<float, Width> next = load<Width>(first + i * stride);
#pragma unroll
    for (int j = 0; j < Width; ++j) sum.at[j] += next.at[j];
  }
  return sum;
}

/// The grid is tiles, `parts` of the depth, and the batch.
template <class P>
TENSORBUS_INLINE void tiles(const Arguments& a) {
  constexpr unsigned tiles_across = (P::columns + P::tile_columns - 1) / P::tile_columns;
  constexpr int elements = P::tile_rows * P::tile_columns;
  constexpr int passes = (elements / P::width + P::threads - 1) / P::threads;
  constexpr bool gathers_early = passes <= 4;
  constexpr int ahead = P::stages - 1;
  const unsigned first_row = blockIdx.x / tiles_across * P::tile_rows;
  const unsigned first_column = blockIdx.x % tiles_across * P::tile_columns;
  const unsigned batch = blockIdx.z;
  // Visits this thread's share of the output, with its place in the tile and in the whole.
  const auto for_each_output = [&](auto visit) {
    constexpr int at_once = passes <= 4 ? passes : 2;
#pragma unroll at_once
    for (int pass = 0; pass < passes; ++pass) {
      const unsigned element = (pass * P::threads + threadIdx.x) * P::width;
      const unsigned row = first_row + element / P::tile_columns;
      const unsigned column = first_column + element % P::tile_columns;
      if (element < elements && row < a.extent && column < P::columns)
        visit(pass, element, row, column + batch * P::columns_per_group);
    }
  };

  const Slices<P> slices(a, first_row, first_column);
  if constexpr (!P::has_constant_weights) begin(a);
#pragma unroll
  for (int turn = 0; turn < ahead; ++turn) slices.fetch_columns(turn);
  if constexpr (P::has_constant_weights) begin(a);
#pragma unroll
  for (int turn = 0; turn < ahead; ++turn) {
    slices.fetch_rows(turn);
    end_copy_group();
  }
  typename P::Extra extras[gathers_early ? passes : 1];
  if constexpr (gathers_early) {
    for_each_output([&](int pass, unsigned, unsigned row, unsigned column) {
      extras[pass] = P::gather(a, batch, row, column);
    });
  }

  WarpSums<P> sums;
#pragma unroll 1
  for (int turn = 0; turn < P::turns; ++turn) {
    await_copies<ahead - 1>();
    __syncthreads();  // this slice has come, and nobody reads the one before any more
    if (ahead < P::turns && turn + ahead < P::turns) {
      slices.fetch_rows(turn + ahead);
      slices.fetch_columns(turn + ahead);
    }
    end_copy_group();
    sums.add_slice(slices.stage_of(turn));
  }
  __syncthreads();
  auto* tile = reinterpret_cast<float*>(shared_memory());
  sums.write(tile);
  __syncthreads();

  const auto sum_in_block = [&](unsigned element) {
    constexpr int pitch = WarpSums<P>::pitch;
    return sum_of<P::width, P::warps_deep>(
        tile + element / P::tile_columns * pitch + element % P::tile_columns, P::tile_rows * pitch);
  };
  float* partial = nullptr;
  if constexpr (P::parts > 1) {
    const unsigned number = blockIdx.z * gridDim.x + blockIdx.x;
    partial = partial_results<float>(a) + number * P::parts * elements;
    for_each_output([&](int, unsigned element, unsigned, unsigned) {
      store(partial + blockIdx.y * elements + element, sum_in_block(element));
    });
    if (!is_last_to_arrive(a, number, P::parts)) return;
  }
  for_each_output([&](int pass, unsigned element, unsigned row, unsigned column) {
    if constexpr (!gathers_early) extras[0] = P::gather(a, batch, row, column);
    // The parts are added in one order, whichever came last, so every run gives the same bits.
    const Pack<float, P::width> sum = P::parts > 1
                                          ? sum_of<P::width, P::parts>(partial + element, elements)
                                          : sum_in_block(element);
    P::finish(a, batch, row, column, extras[gathers_early ? pass : 0], sum.at);
  });
}

}  // namespace tensorbus::provider
