// Loops that are left to the vectoriser, and so are compiled into each set of row kernels.
#pragma once

#include "vision/rows.hpp"
#include "vision/sampling.hpp"

namespace tensorbus::vision {

template <class Element>
[[gnu::always_inline]] inline void store_as(void* to, const float* __restrict values, int count,
                                            float gain, float bias) {
  auto* __restrict out = static_cast<Element*>(to);
  for (int i = 0; i < count; ++i) narrow(out[i], values[i] * gain + bias);
}

[[gnu::always_inline]] inline void store_loop(void* out, TensorbusElement element,
                                              const float* values, int count, float gain,
                                              float bias) {
  switch (element) {
    case TENSORBUS_FLOAT16:
      return store_as<Float16>(out, values, count, gain, bias);
    case TENSORBUS_BFLOAT16:
      return store_as<BFloat16>(out, values, count, gain, bias);
    case TENSORBUS_UINT8:
      return store_as<std::uint8_t>(out, values, count, gain, bias);
    default:
      return store_as<float>(out, values, count, gain, bias);
  }
}

[[gnu::always_inline]] inline void interleave_loop(float* __restrict out, const Planes& planes,
                                                   int count, const float* gain,
                                                   const float* bias) {
  const auto [first, second, third] = planes;
  for (std::int64_t i = 0; i < count; ++i) {
    out[3 * i] = first[i] * gain[0] + bias[0];
    out[3 * i + 1] = second[i] * gain[1] + bias[1];
    out[3 * i + 2] = third[i] * gain[2] + bias[2];
  }
}

/// Where Y, U and V lie in the layouts that cameras give.
enum class YuvPacking : std::uint8_t { other, nv12, yuyv, uyvy };

inline YuvPacking packing_of(const TensorbusFrame& frame) {
  const auto& [y, u, v] = frame.planes;
  if (!frame.is_yuv) return YuvPacking::other;
  if (frame.chroma_row_shift != 0) return y.column == 1 ? YuvPacking::nv12 : YuvPacking::other;
  if (y.column != 2) return YuvPacking::other;
  if (u.data == y.data + 1) return YuvPacking::yuyv;
  return y.data == u.data + 1 ? YuvPacking::uyvy : YuvPacking::other;
}

}  // namespace tensorbus::vision
