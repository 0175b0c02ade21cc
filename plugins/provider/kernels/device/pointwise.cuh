// Kernels in which a thread makes `width` neighbouring elements of the output.
#pragma once

#include "common.cuh"

namespace tensorbus::provider {

template <class P>
TENSORBUS_INLINE void elementwise(const Arguments& a) {
  const unsigned element = (blockIdx.x * P::threads + threadIdx.x) * P::width;
  begin(a);
  if (element < a.extent) P::finish(a, element, P::gather(a, element), nullptr);
}

template <class P>
TENSORBUS_INLINE void pool(const Arguments& a) {
  const unsigned element = (blockIdx.x * P::threads + threadIdx.x) * P::width;
  begin(a);
  if (element >= a.extent) return;
  const auto extra = P::gather(a, element);
  const int top = P::y_of(element) * P::stride_y - P::pad_y;
  const int left = P::x_of(element) * P::stride_x - P::pad_x;
  float results[P::width];
#pragma unroll
  for (float& result : results) result = P::takes_max ? -infinity() : 0;
  int counted = 0;
  constexpr int rows_at_once = P::taps_y * P::taps_x <= 25 ? P::taps_y : 1;
  constexpr int columns_at_once = P::taps_x <= 16 ? P::taps_x : 4;
#pragma unroll rows_at_once
  for (int i = 0; i < P::taps_y; ++i) {
#pragma unroll columns_at_once
    for (int j = 0; j < P::taps_x; ++j) {
      const int y = top + i * P::dilation_y;
      const int x = left + j * P::dilation_x;
      const bool inside = y >= 0 && y < P::height && x >= 0 && x < P::breadth;
      counted += P::counts_padding ? y < P::padded_height && x < P::padded_breadth : inside;
      // With no branch around them, the loads of all taps are in flight together.
      const auto pixel =
          P::pixel(a, P::image_of(element), inside ? y : 0, inside ? x : 0, P::channel_of(element));
#pragma unroll
      for (int lane = 0; lane < P::width; ++lane) {
        const auto value = static_cast<float>(widen(pixel.at[lane]));
        const float next = P::takes_max ? Larger{}(results[lane], value) : results[lane] + value;
        results[lane] = inside ? next : results[lane];
      }
    }
  }
  if constexpr (!P::takes_max) {
#pragma unroll
    for (float& result : results) result /= static_cast<float>(max(counted, 1));
  }
  P::finish(a, element, extra, results);
}

}  // namespace tensorbus::provider
