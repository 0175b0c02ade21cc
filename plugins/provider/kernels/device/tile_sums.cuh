// The two ways in which device/tiles.cuh uses the tensor cores.
#pragma once

#include "slices.cuh"

namespace tensorbus::provider {

/// One warp's share of a tile's sums. Warps lie `down`, `across` and `deep`.
template <class P>
class WarpSums {
 public:
  static constexpr int pitch = P::tile_columns + 8;

  TENSORBUS_INLINE void add_slice(const char* stage) {
    using Slice = Lines<P::slice_bytes>;
#pragma unroll
    for (int start = 0; start < P::slice_bytes; start += 32 * P::warps_deep) {
      const unsigned byte = start + layer_ * 32;
      const char* rows = stage + Slice::offset(row_ + lane_ % 16, byte + lane_ / 16 * 16);
      const char* columns =
          stage + Slice::offset(P::tile_rows + column_ + lane_ % 8 + lane_ / 16 * 8,
                                byte + lane_ / 8 % 2 * 16);
      unsigned left[down][4];
      unsigned right[across / 2][4];
#pragma unroll
      for (int i = 0; i < down; ++i) load_matrices<false>(left[i], rows + i * 16 * Slice::pitch);
#pragma unroll
      for (int j = 0; j < across / 2; ++j)
        load_matrices<false>(right[j], columns + j * 16 * Slice::pitch);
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

/// On Hopper four warps multiply together, straight from shared memory. Their instruction takes 64
/// lines of one factor, and any multiple of 8 of the other. The 64 are columns here, so that a tile
/// can fit a number of rows such as 49 or 197.
template <class P>
class GroupSums {
 public:
  static constexpr int pitch = P::tile_columns + 4;

  /// The slice is read until `await_group_products` has covered it.
  TENSORBUS_INLINE void start_slice(const char* stage) {
    const unsigned long long rows = describe_lines(stage + layer_ * 32);
    const unsigned long long columns =
        describe_lines(stage + (P::tile_rows + warp_ / 4 * 64) * P::slice_bytes + layer_ * 32);
    begin_group_products();
#pragma unroll
    for (int byte = 0; byte < P::slice_bytes; byte += 32 * P::warps_deep)
      P::multiply_add(sums_, columns + byte / 16, rows + byte / 16);
    end_group_products();
  }

  TENSORBUS_INLINE void complete() {
    await_group_products<0>();
#pragma unroll
    for (float& sum : sums_) keep_in_order(sum);
  }

  /// As floats [warps_deep][tile_rows][pitch].
  TENSORBUS_INLINE void write(float* tile) const {
    const unsigned lane = threadIdx.x % 32;
    float* corner = tile + (layer_ * P::tile_rows + lane % 4 * 2) * pitch + warp_ * 16 + lane / 4;
#pragma unroll
    for (int i = 0; i < P::tile_rows / 2; ++i)
      corner[(i / 4 * 8 + i % 2) * pitch + i / 2 % 2 * 8] = sums_[i];
  }

 private:
  // Taken from one lane, so that the compiler knows that it is the same in all.
  unsigned number_ = __shfl_sync(~0U, threadIdx.x / 32, 0);
  unsigned warp_ = number_ % P::warps_across;
  unsigned layer_ = number_ / P::warps_across;
  float sums_[P::tile_rows / 2] = {};
};

template <class P>
TENSORBUS_INLINE auto start_sums() {
  if constexpr (P::by_groups) {
    return GroupSums<P>();
  } else {
    return WarpSums<P>();
  }
}

}  // namespace tensorbus::provider
