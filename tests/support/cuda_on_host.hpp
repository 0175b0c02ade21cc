// Lets a host compiler build CUDA kernels, and runs them: include this in place of CUDA's headers,
// then call `cuda_on_host::launch(grid, block, [&] { kernel(arguments); })`.
//
// Blocks run one after another, so none may wait for another. It does not work under sanitizers
// that watch stacks (address, thread). Build with -Wno-unknown-pragmas -fno-strict-aliasing.
#pragma once

#include <cstdint>

#include "cuda_on_host_threads.hpp"

// NOLINTBEGIN(readability-identifier-naming, bugprone-macro-parentheses)
#define __global__
#define __device__
#define __host__
#define __constant__
#define __grid_constant__
#define __launch_bounds__(...)
#define __forceinline__ inline
#define __shared__ static
#define __align__(bytes) __attribute__((aligned(bytes)))

struct dim3 {
  constexpr dim3(unsigned across = 1, unsigned down = 1, unsigned deep = 1)
      : x(across), y(down), z(deep) {}
  unsigned x, y, z;
};
inline dim3 threadIdx, blockIdx, blockDim, gridDim;
inline constexpr int warpSize = 32;

#define TENSORBUS_VECTORS(name, T)                                   \
  struct alignas(2 * sizeof(T)) name##2 { T x, y; };                 \
  struct name##3 { T x, y, z; };                                     \
  struct alignas(4 * sizeof(T)) name##4 { T x, y, z, w; };           \
  inline name##2 make_##name##2(T x, T y) { return {x, y}; }         \
  inline name##3 make_##name##3(T x, T y, T z) { return {x, y, z}; } \
  inline name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
TENSORBUS_VECTORS(uchar, unsigned char)
TENSORBUS_VECTORS(ushort, unsigned short)
TENSORBUS_VECTORS(int, int)
TENSORBUS_VECTORS(uint, unsigned)
TENSORBUS_VECTORS(float, float)
#undef TENSORBUS_VECTORS

namespace tensorbus::cuda_on_host {

/// What `extern __shared__` would name.
alignas(128) inline unsigned char dynamic_shared[std::size_t{228} << 10];

/// Returns once the kernel is done. Every other block runs its threads backwards.
template <class Kernel>
void launch(dim3 grid, dim3 threads, Kernel kernel) {
  if (grid.x == 0 || grid.y == 0 || grid.z == 0 || grid.y > 65535 || grid.z > 65535) {
    trap("has a grid that CUDA refuses");
  }
  const auto body = [](void* held) { (*static_cast<Kernel*>(held))(); };
  const auto enter = [](unsigned thread) {
    threadIdx = {thread % blockDim.x, thread / blockDim.x % blockDim.y,
                 thread / blockDim.x / blockDim.y};
  };
  pthread_mutex_lock(&one_launch_at_a_time);
  gridDim = grid;
  blockDim = threads;
  for (std::uint64_t i = 0; i < std::uint64_t{grid.x} * grid.y * grid.z; ++i) {
    blockIdx = dim3(i % grid.x, i / grid.x % grid.y, i / grid.x / grid.y);
    block.run(threads.x * threads.y * threads.z, i % 2 == 1, body, &kernel, enter);
  }
  pthread_mutex_unlock(&one_launch_at_a_time);
}

template <class T>
T shuffle(unsigned mask, T value, int source) {
  struct Lane {
    T given;
    int source;
    T taken;
  } mine{value, source, value};
  block.meet(mask, mine, [](Lane** lanes) {
    for (int i = 0; i < 32; ++i) {
      if (lanes[i] == nullptr) continue;
      // On a GPU, what comes from a lane that takes no part is undefined.
      if (const Lane* from = lanes[lanes[i]->source]) {
        lanes[i]->taken = from->given;
      } else {
        __builtin_memset(static_cast<void*>(&lanes[i]->taken), 0xFF, sizeof(T));
      }
    }
  });
  return mine.taken;
}

inline int lane() { return static_cast<int>(block.lane()); }

}  // namespace tensorbus::cuda_on_host

inline void __syncthreads() { tensorbus::cuda_on_host::block.barrier(false); }
inline int __syncthreads_count(int vote) {
  return tensorbus::cuda_on_host::block.barrier(vote != 0);
}
inline int __syncthreads_or(int vote) { return __syncthreads_count(vote) > 0; }
inline int __syncthreads_and(int vote) { return __syncthreads_count(vote == 0) == 0; }
inline void __threadfence() {}
inline void __threadfence_block() {}

inline unsigned __ballot_sync(unsigned mask, int vote) {
  unsigned mine = vote != 0;
  tensorbus::cuda_on_host::block.meet(mask, mine, [](unsigned** lanes) {
    unsigned all = 0;
    for (int i = 0; i < 32; ++i) all |= lanes[i] != nullptr ? *lanes[i] << i : 0;
    for (int i = 0; i < 32; ++i) {
      if (lanes[i] != nullptr) *lanes[i] = all;
    }
  });
  return mine;
}
inline int __any_sync(unsigned mask, int vote) { return __ballot_sync(mask, vote) != 0; }
inline int __all_sync(unsigned mask, int vote) { return __ballot_sync(mask, vote == 0) == 0; }
inline void __syncwarp(unsigned mask = ~0U) { __ballot_sync(mask, 0); }

template <class T>
T __shfl_sync(unsigned mask, T value, int source, int width = 32) {
  using namespace tensorbus::cuda_on_host;
  return shuffle(mask, value, lane() / width * width + (source & (width - 1)));
}
template <class T>
T __shfl_xor_sync(unsigned mask, T value, int bits, int width = 32) {
  using namespace tensorbus::cuda_on_host;
  return shuffle(mask, value, (lane() ^ bits) / width > lane() / width ? lane() : lane() ^ bits);
}
template <class T>
T __shfl_down_sync(unsigned mask, T value, int delta, int width = 32) {
  using namespace tensorbus::cuda_on_host;
  return shuffle(mask, value, lane() % width + delta < width ? lane() + delta : lane());
}
template <class T>
T __shfl_up_sync(unsigned mask, T value, int delta, int width = 32) {
  using namespace tensorbus::cuda_on_host;
  return shuffle(mask, value, lane() % width >= delta ? lane() - delta : lane());
}

#define TENSORBUS_ATOMIC(name, result) \
  template <class T, class U>          \
  T name(T* address, U operand) {      \
    const T old = *address;            \
    const T value = operand;           \
    *address = result;                 \
    return old;                        \
  }
TENSORBUS_ATOMIC(atomicAdd, old + value)
TENSORBUS_ATOMIC(atomicSub, old - value)
TENSORBUS_ATOMIC(atomicMin, value < old ? value : old)
TENSORBUS_ATOMIC(atomicMax, value > old ? value : old)
TENSORBUS_ATOMIC(atomicAnd, old& value)
TENSORBUS_ATOMIC(atomicOr, old | value)
TENSORBUS_ATOMIC(atomicExch, value)
TENSORBUS_ATOMIC(atomicInc, old >= value ? 0 : old + 1)
#undef TENSORBUS_ATOMIC
template <class T>
T atomicCAS(T* address, T expected, T value) {
  return atomicExch(address, *address == expected ? value : *address);
}

template <class T>
T __ldg(const T* address) {
  return *address;
}
template <class T>
T __ldcg(const T* address) {
  return *address;
}
template <class T>
T min(T a, T b) {
  return b < a || a != a ? b : a;  // NOLINT(misc-redundant-expression)
}
template <class T>
T max(T a, T b) {
  return b > a || a != a ? b : a;  // NOLINT(misc-redundant-expression)
}
inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline int __ffsll(long long x) { return __builtin_ffsll(x); }
inline int __clz(int x) { return x == 0 ? 32 : __builtin_clz(x); }
inline unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }
inline int __float_as_int(float x) { return __builtin_bit_cast(int, x); }
inline float __uint_as_float(unsigned x) { return __builtin_bit_cast(float, x); }
inline float __int_as_float(int x) { return __builtin_bit_cast(float, x); }
inline float __fdividef(float a, float b) { return a / b; }
inline float __saturatef(float x) { return x > 0 ? (x < 1 ? x : 1) : 0; }

struct __half {
  unsigned short bits;
};
struct __nv_bfloat16 {
  unsigned short bits;
};

inline float __half2float(__half x) {
  const int exponent = x.bits >> 10 & 31;
  const unsigned fraction = x.bits & 1023;
  const float size =
      exponent == 0
          ? static_cast<float>(fraction) * 0x1p-24F
          : __uint_as_float((exponent == 31 ? 255 : exponent + 112) << 23 | fraction << 13);
  return x.bits >> 15 != 0 ? -size : size;
}
inline __half __float2half_rn(float x) {
  const unsigned size = __float_as_uint(x) & 0x7FFFFFFF;
  if (size > 0x7F800000) return {0x7FFF};
  unsigned bits = 0x7C00;
  if (size < 0x38800000) {  // Adding a half rounds to the step of the subnormal numbers.
    bits = __float_as_uint(__uint_as_float(size) + 0.5F) - __float_as_uint(0.5F);
  } else if (size < 0x47800000) {
    bits = (size - (112U << 23) + 0xFFF + (size >> 13 & 1)) >> 13;
  }
  return {static_cast<unsigned short>(bits | (__float_as_uint(x) >> 16 & 0x8000))};
}
inline __half __float2half(float x) { return __float2half_rn(x); }
inline float __bfloat162float(__nv_bfloat16 x) { return __uint_as_float(unsigned{x.bits} << 16); }
inline __nv_bfloat16 __float2bfloat16_rn(float x) {
  const unsigned bits = __float_as_uint(x);
  if ((bits & 0x7FFFFFFF) > 0x7F800000) return {0x7FFF};
  return {static_cast<unsigned short>((bits + 0x7FFF + (bits >> 16 & 1)) >> 16)};
}
inline __nv_bfloat16 __float2bfloat16(float x) { return __float2bfloat16_rn(x); }
// NOLINTEND(readability-identifier-naming, bugprone-macro-parentheses)
