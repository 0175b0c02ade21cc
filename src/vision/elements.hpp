// Reading and writing one element, on the host and in kernels.
#pragma once

#include <cstdint>
#include <cstring>

#include "memory/plugin_kernels.h"

#ifdef __CUDACC__
#include <cuda_fp16.h>
#define TENSORBUS_ANYWHERE __device__ inline
#else
#define TENSORBUS_ANYWHERE inline
#endif

namespace tensorbus::vision {

template <class T>
TENSORBUS_ANYWHERE T smaller(T a, T b) {
  return b < a ? b : a;
}
/// Gives `a` if `b` is NaN.
template <class T>
TENSORBUS_ANYWHERE T larger(T a, T b) {
  return b > a ? b : a;
}
template <class T>
TENSORBUS_ANYWHERE T clamped(T value, T low, T high) {
  return smaller(high, larger(low, value));
}

template <class To, class From>
TENSORBUS_ANYWHERE To same_bits(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

struct Float16 {
  std::uint16_t bits;
};
struct BFloat16 {
  std::uint16_t bits;
};

TENSORBUS_ANYWHERE float widen(float value) { return value; }
TENSORBUS_ANYWHERE float widen(BFloat16 value) {
  return same_bits<float>(std::uint32_t{value.bits} << 16);
}
TENSORBUS_ANYWHERE float widen(Float16 value) {
  // The product mends the exponent's bias, for subnormal numbers too.
  const std::uint32_t size = (value.bits & 0x7FFFU) << 13;
  const auto scaled = same_bits<std::uint32_t>(same_bits<float>(size) * 0x1p112F);
  const std::uint32_t not_finite = size >= 0x7C00U << 13 ? 0x7F800000U : 0;
  return same_bits<float>(scaled | not_finite | (value.bits & 0x8000U) << 16);
}

// Each rounds to the nearest. Only a float can be given a NaN.
TENSORBUS_ANYWHERE void narrow(float& to, float value) { to = value; }
TENSORBUS_ANYWHERE void narrow(std::uint8_t& to, float pixel) {
  // NOLINTNEXTLINE(bugprone-incorrect-roundings): a pixel is never negative.
  to = static_cast<std::uint8_t>(static_cast<int>(pixel + 0.5F));
}
TENSORBUS_ANYWHERE void narrow(BFloat16& to, float value) {
  const auto bits = same_bits<std::uint32_t>(value);
  to.bits = static_cast<std::uint16_t>((bits + 0x7FFFU + (bits >> 16 & 1U)) >> 16);
}
TENSORBUS_ANYWHERE void narrow(Float16& to, float value) {
#if defined(__CUDACC__)
  to.bits = __half_as_ushort(__float2half_rn(value));
#elif defined(__aarch64__)
  const __fp16 half = value;
  memcpy(&to.bits, &half, sizeof half);
#else
  to.bits = same_bits<std::uint16_t>(static_cast<_Float16>(value));
#endif
}

/// Calls `use` with a typed pointer, so that a loop inside it tests the type only once.
template <class Use>
TENSORBUS_ANYWHERE auto with_floats(void* data, TensorbusElement element, Use use) {
  if (element == TENSORBUS_FLOAT16) return use(static_cast<Float16*>(data));
  if (element == TENSORBUS_BFLOAT16) return use(static_cast<BFloat16*>(data));
  return use(static_cast<float*>(data));
}

TENSORBUS_ANYWHERE void store_number(const TensorbusArray& array, std::int64_t at, float value) {
  if (array.element == TENSORBUS_UINT8) {
    return narrow(static_cast<std::uint8_t*>(array.data)[at], value);
  }
  with_floats(array.data, array.element, [&](auto* data) { narrow(data[at], value); });
}

template <class Use>
TENSORBUS_ANYWHERE void with_labels(const TensorbusArray& array, Use use) {
  if (array.element == TENSORBUS_UINT8) return use(static_cast<std::uint8_t*>(array.data));
  if (array.element == TENSORBUS_INT32) return use(static_cast<std::int32_t*>(array.data));
  use(static_cast<std::int64_t*>(array.data));
}

TENSORBUS_ANYWHERE void store_label(const TensorbusArray& array, std::int64_t at, int label) {
  with_labels(array, [&](auto* data) { data[at] = label; });
}

}  // namespace tensorbus::vision
