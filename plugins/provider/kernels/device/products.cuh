// Convolutions and matrix products without tensor cores. Both are batches of products of rows and
// columns (kernels/product.hpp): a row is a pixel's window, and a column a filter.
#pragma once

#include "common.cuh"

namespace tensorbus::provider {

/// Where a window starts in the images, or where a tap lies in a window.
struct Spot {
  int offset, y, x;
};

template <class P>
TENSORBUS_INLINE Spot window_of(unsigned row) {
  if constexpr (P::is_pointwise) {
    return {static_cast<int>(row) * P::row_stride, 0, 0};
  } else {
    const int x = static_cast<int>(row % P::out_breadth) * P::stride_x - P::pad_x;
    const int y = static_cast<int>(row / P::out_breadth % P::out_height) * P::stride_y - P::pad_y;
    const int image = static_cast<int>(row / P::out_breadth / P::out_height);
    return {((image * P::height + y) * P::breadth + x) * P::row_stride, y, x};
  }
}

/// `k` counts channels, then taps across, then taps down.
template <class P>
TENSORBUS_INLINE Spot tap_of(unsigned k) {
  if constexpr (P::is_pointwise) {
    return {static_cast<int>(k), 0, 0};
  } else {
    const int x = static_cast<int>(k / P::channels % P::taps_x) * P::dilation_x;
    const int y = static_cast<int>(k / P::channels / P::taps_x) * P::dilation_y;
    return {(y * P::breadth + x) * P::row_stride + static_cast<int>(k % P::channels), y, x};
  }
}

template <class P>
TENSORBUS_INLINE bool is_inside(const Spot& window, const Spot& tap) {
  if constexpr (P::is_padded) {
    return static_cast<unsigned>(window.y + tap.y) < P::height &&
           static_cast<unsigned>(window.x + tap.x) < P::breadth;
  } else {
    return true;
  }
}

template <class P>
TENSORBUS_INLINE const typename P::Left* rows_of(const Arguments& a, unsigned batch) {
  return static_cast<const typename P::Left*>(a.at[0]) +
         static_cast<int>(batch) * P::rows_batch_stride;
}

/// A thread for each element. It serves every product, and the others are checked against it.
template <class P>
TENSORBUS_INLINE void plain_product(const Arguments& a) {
  const unsigned element = blockIdx.x * P::threads + threadIdx.x;
  const unsigned batch = element / P::columns % P::batch;
  const unsigned column = element % P::columns + batch * P::columns_per_group;
  const unsigned row = element / P::columns / P::batch;
  begin(a);
  if (row >= a.extent) return;
  const Spot window = window_of<P>(row);
  float sum = 0;
#pragma unroll 4
  for (unsigned k = 0; k < P::depth; k += P::chunk) {
    const Spot tap = tap_of<P>(k);
    if (!is_inside<P>(window, tap)) continue;
    const auto x = load_anywhere<P::chunk>(rows_of<P>(a, batch) + (window.offset + tap.offset));
    const auto w = P::weights(a, batch, column, k);
#pragma unroll
    for (int i = 0; i < P::chunk; ++i) sum = fmaf(widen(x.at[i]), widen(w.at[i]), sum);
  }
  P::finish(a, batch, row, column, P::gather(a, batch, row, column), &sum);
}

/// For a few rows, whose time is that of reading the weights: `lanes` threads share a column.
template <class P>
TENSORBUS_INLINE void few_rows(const Arguments& a) {
  using Chunk = Pack<typename P::T, P::chunk>;
  constexpr bool reads_ahead = P::has_constant_weights && P::turns <= 8;
  const unsigned lane = threadIdx.x % P::lanes;
  const unsigned batch = blockIdx.y;
  const unsigned wanted = blockIdx.x * (P::threads / P::lanes) + threadIdx.x / P::lanes;
  const unsigned column = min(wanted, P::columns - 1U) + batch * P::columns_per_group;
  const auto k_of = [&](unsigned turn) { return (turn * P::lanes + lane) * P::chunk; };
  const auto weights_of = [&](unsigned turn) {
    return k_of(turn) < P::depth ? P::weights(a, batch, column, k_of(turn)) : Chunk{};
  };

  Chunk ahead[reads_ahead ? P::turns : 1];
  if constexpr (reads_ahead) {
#pragma unroll
    for (int turn = 0; turn < P::turns; ++turn) ahead[turn] = weights_of(turn);
  }
  const unsigned own_row = min(lane, P::rows - 1U);
  if constexpr (!P::has_constant_extras) begin(a);
  const auto extra = P::gather(a, batch, own_row, column);
  if constexpr (P::has_constant_extras) begin(a);
  float sums[P::rows] = {};
  constexpr int at_once = reads_ahead ? P::turns : 4;
#pragma unroll at_once
  for (int turn = 0; turn < P::turns; ++turn) {
    const Chunk w = reads_ahead ? ahead[reads_ahead ? turn : 0] : weights_of(turn);
#pragma unroll
    for (int row = 0; row < P::rows; ++row) {
      Pack<typename P::Left, P::chunk> x{};
      if (k_of(turn) < P::depth) {
        const auto* from = rows_of<P>(a, batch) + (row * P::row_stride + k_of(turn));
        x = P::has_aligned_rows ? load<P::chunk>(from) : load_anywhere<P::chunk>(from);
      }
#pragma unroll
      for (int i = 0; i < P::chunk; ++i)
        sums[row] = fmaf(widen(x.at[i]), widen(w.at[i]), sums[row]);
    }
  }
  combine_lanes<P::threads, P::lanes, 1>(sums, Add{});
  float sum = sums[0];
#pragma unroll
  for (int row = 1; row < P::rows; ++row) sum = lane == row ? sums[row] : sum;
  if (lane < P::rows && wanted < P::columns) P::finish(a, batch, own_row, column, extra, &sum);
}

/// A thread makes `width` channels of `pixels` neighbouring pixels, whose windows overlap.
template <class P>
TENSORBUS_INLINE void depthwise(const Arguments& a) {
  using Channels = Pack<typename P::T, P::width>;
  constexpr unsigned packs = P::batch / P::width;
  constexpr unsigned runs = (P::out_breadth + P::pixels - 1) / P::pixels;
  constexpr int span = (P::pixels - 1) * P::stride_x + (P::taps_x - 1) * P::dilation_x + 1;
  constexpr bool reads_ahead = P::has_constant_weights && sizeof(Channels) * P::depth <= 208;
  const unsigned thread = blockIdx.x * P::threads + threadIdx.x;
  const unsigned channel = thread % packs * P::width;
  const unsigned x = thread / packs % runs * P::pixels;
  const unsigned first = thread / packs / runs * P::out_breadth + x;

  Channels ahead[reads_ahead ? P::depth : 1];
  if constexpr (reads_ahead) {
#pragma unroll
    for (int k = 0; k < P::depth; ++k) ahead[k] = P::weights(a, k, channel);
  }
  const auto row_of = [&](int pixel) {
    return first < a.extent ? first + (x + pixel < P::out_breadth ? pixel : 0) : 0;
  };
  if constexpr (!P::has_constant_extras) begin(a);
  typename P::Extra extras[P::pixels];
#pragma unroll
  for (int pixel = 0; pixel < P::pixels; ++pixel)
    extras[pixel] = P::gather(a, 0, row_of(pixel), channel);
  if constexpr (P::has_constant_extras) begin(a);
  if (first >= a.extent) return;

  const Spot window = window_of<P>(first);
  float sums[P::pixels][P::width] = {};
  constexpr int at_once = reads_ahead || P::depth <= 25 ? P::taps_y : 1;
#pragma unroll at_once
  for (int i = 0; i < P::taps_y; ++i) {
    const int y = i * P::dilation_y;
    const bool row_is_inside = static_cast<unsigned>(window.y + y) < P::height;
    Channels line[span];
#pragma unroll
    for (int j = 0; j < span; ++j) {
      line[j] = {};
      if (row_is_inside && static_cast<unsigned>(window.x + j) < P::breadth) {
        line[j] = load<P::width>(rows_of<P>(a, channel) +
                                 (window.offset + (y * P::breadth + j) * P::row_stride));
      }
    }
#pragma unroll
    for (int j = 0; j < P::taps_x; ++j) {
      const int k = i * P::taps_x + j;
      const Channels w = reads_ahead ? ahead[reads_ahead ? k : 0] : P::weights(a, k, channel);
#pragma unroll
      for (int pixel = 0; pixel < P::pixels; ++pixel) {
        const Channels& values = line[pixel * P::stride_x + j * P::dilation_x];
#pragma unroll
        for (int c = 0; c < P::width; ++c)
          sums[pixel][c] = fmaf(widen(values.at[c]), widen(w.at[c]), sums[pixel][c]);
      }
    }
  }
#pragma unroll
  for (int pixel = 0; pixel < P::pixels; ++pixel) {
    if (x + pixel < P::out_breadth)
      P::finish(a, 0, first + pixel, channel, extras[pixel], sums[pixel]);
  }
}

}  // namespace tensorbus::provider
