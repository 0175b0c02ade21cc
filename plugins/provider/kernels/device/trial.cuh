// What the tuner needs to check a candidate against the plain kernel.
#pragma once

#include "common.cuh"

namespace tensorbus::provider {

/// From -1 to 1, and the same for the same address.
template <class T>
TENSORBUS_INLINE T noise_at(const T* address) {
  const auto seed = reinterpret_cast<unsigned long long>(address) * 0x9E3779B97F4A7C15ULL;
  const auto bits = static_cast<unsigned>((seed ^ seed >> 29) * 0xBF58476D1CE4E5B9ULL >> 48);
  return narrow<T>(static_cast<float>(bits) / 32768 - 1);
}

template <class P>
TENSORBUS_INLINE void fill_with_noise(const Arguments& a) {
  auto* values = static_cast<typename P::T*>(a.at[0]);
  const unsigned i = blockIdx.x * P::threads + threadIdx.x;
  if (i < a.extent) values[i] = noise_at(values + i);
}

/// Compares a buffer that was filled with noise and then written (0) with what it should be (1),
/// and adds what it finds to a `Comparison` (2).
template <class P>
TENSORBUS_INLINE void compare(const Arguments& a) {
  const auto* values = static_cast<const typename P::T*>(a.at[0]);
  const auto* reference = static_cast<const typename P::T*>(a.at[1]);
  float sums[2] = {};
  float peaks[2] = {};
  for (unsigned i = blockIdx.x * P::threads + threadIdx.x; i < a.extent;
       i += gridDim.x * P::threads) {
    const float got = widen(values[i]);
    const float expected = widen(reference[i]);
    if (!(fabsf(expected) < infinity())) continue;
    const float error = fabsf(got) < infinity() ? fabsf(got - expected) : 1 + fabsf(expected);
    const float size = expected != widen(noise_at(values + i)) ? fabsf(expected) : 0;
    sums[0] += error;
    sums[1] += size;
    peaks[0] = fmaxf(peaks[0], error);
    peaks[1] = fmaxf(peaks[1], size);
  }
  combine_lanes<P::threads, P::threads, 1>(sums, Add{});
  combine_lanes<P::threads, P::threads, 1>(peaks, Larger{});
  if (threadIdx.x != 0) return;
  auto* found = static_cast<Comparison*>(a.at[2]);
  atomicAdd(&found->errors, sums[0]);
  atomicAdd(&found->sizes, sums[1]);
  // Floats that are not negative are ordered as their bits are.
  atomicMax(reinterpret_cast<unsigned*>(&found->worst_error), __float_as_uint(peaks[0]));
  atomicMax(reinterpret_cast<unsigned*>(&found->largest_size), __float_as_uint(peaks[1]));
}

}  // namespace tensorbus::provider
