// What all kernels share. Each kernel is a template over a struct `P`, which is generated for one
// step (kernels/writer.hpp): its sizes as constants, and functions that read and write its tensors.
#pragma once

#include <hardware.cuh>

#include "arguments.cuh"

namespace tensorbus::provider {

struct Bool {
  unsigned char byte;
};

template <class A, class B>
constexpr bool is_same = false;
template <class A>
constexpr bool is_same<A, A> = true;
template <class T>
constexpr bool is_real = is_same<T, float> || is_same<T, double>;

TENSORBUS_INLINE float infinity() { return __uint_as_float(0x7F800000); }
TENSORBUS_INLINE float not_a_number() { return __uint_as_float(0x7FC00000); }

TENSORBUS_INLINE float widen(BFloat x) { return __uint_as_float(unsigned{x.bits} << 16); }
TENSORBUS_INLINE bool widen(Bool x) { return x.byte != 0; }
template <class T>
TENSORBUS_INLINE T widen(T x) {
  return x;
}

template <class T, class From>
TENSORBUS_INLINE T narrow(From x) {
  if constexpr (is_same<T, Half>) {
    return to_half(static_cast<float>(x));
  } else if constexpr (is_same<T, BFloat>) {
    return to_bfloat(static_cast<float>(x));
  } else if constexpr (is_same<T, Bool>) {
    return {x != From(0)};
  } else if constexpr (is_real<From> && !is_real<T>) {
    return static_cast<T>(static_cast<long long>(x));  // wraps as a CPU does; a GPU would saturate
  } else {
    return static_cast<T>(x);
  }
}

/// By Abramowitz and Stegun's formula 7.1.26 for erfc, which is off by less than 2e-7.
TENSORBUS_INLINE float quick_gelu(float x) {
  const float t = quick_reciprocal(fmaf(fabsf(x), 0.2316419F, 1));
  float series = fmaf(t, 0.5307027F, -0.7265760F);
  series = fmaf(fmaf(fmaf(series, t, 0.7107069F), t, -0.1422484F), t, 0.1274148F);
  const float tail = series * t * quick_exp(-0.5F * x * x);
  return x * (x < 0 ? tail : 1 - tail);
}

template <unsigned Bytes>
constexpr unsigned widest_access = Bytes % 16 == 0 ? 16 : Bytes & (0 - Bytes);

/// Elements that one instruction, or a few, can load or store.
template <class T, int Count>
struct alignas(widest_access<sizeof(T) * Count>) Pack {
  T at[Count];
};

template <int Count, class T>
TENSORBUS_INLINE Pack<T, Count> load(const T* from) {
  return *reinterpret_cast<const Pack<T, Count>*>(from);
}

template <int Count, class T>
TENSORBUS_INLINE void store(T* to, const Pack<T, Count>& pack) {
  *reinterpret_cast<Pack<T, Count>*>(to) = pack;
}

/// These two are for the caller's memory, whose alignment changes from run to run.
template <int Count, class T>
TENSORBUS_INLINE Pack<T, Count> load_anywhere(const T* from) {
  if (reinterpret_cast<unsigned long long>(from) % alignof(Pack<T, Count>) == 0)
    return load<Count>(from);
  Pack<T, Count> pack;
#pragma unroll
  for (int i = 0; i < Count; ++i) pack.at[i] = from[i];
  return pack;
}

template <int Count, class T>
TENSORBUS_INLINE void store_anywhere(T* to, const Pack<T, Count>& pack) {
  if (reinterpret_cast<unsigned long long>(to) % alignof(Pack<T, Count>) == 0)
    return store(to, pack);
#pragma unroll
  for (int i = 0; i < Count; ++i) to[i] = pack.at[i];
}

/// Lines of `Bytes` in shared memory, laid so that the same 16 bytes of 8 neighbours fall into
/// different banks: swizzled where the size allows it, as groups of warps expect, and else padded.
template <unsigned Bytes>
struct Lines {
  static constexpr unsigned pitch = line_pitch(Bytes);

  TENSORBUS_INLINE static unsigned offset(unsigned line, unsigned byte) {
    const unsigned swizzle = Bytes >= 128 ? line % 8 : line * Bytes / 128 % (Bytes / 16);
    return line * pitch + (pitch == Bytes ? byte ^ swizzle * 16 : byte);
  }
};

/// Every thread calls this once. Until then it may read constants, and touch no other memory.
TENSORBUS_INLINE void begin(const Arguments& a) {
  if (a.upcoming[0].bytes != 0 && threadIdx.x < prefetch_chunks_per_block && blockIdx.y == 0 &&
      blockIdx.z == 0 && blockIdx.x < 4096) {
    const unsigned first =
        (threadIdx.x * min(gridDim.x, 4096U) + blockIdx.x) * prefetch_chunk_bytes;
#pragma unroll
    for (const Arguments::Range& range : a.upcoming) {
      if (first < range.bytes)
        prefetch(range.start + first, min(range.bytes - first, prefetch_chunk_bytes));
    }
  }
  await_predecessor();
}

/// Combines the values of `Lanes` threads that lie `Step` apart, and gives each of them the result.
/// The whole block calls it. All sizes are powers of two.
template <int Threads, int Lanes, int Step, class T, int Count, class Combine>
TENSORBUS_INLINE void combine_lanes(T (&values)[Count], Combine combine) {
#pragma unroll
  for (int distance = Step; distance < Step * Lanes && distance < 32; distance *= 2) {
#pragma unroll
    for (T& value : values) value = combine(value, __shfl_xor_sync(~0U, value, distance));
  }
  if constexpr (Lanes > 1 && Step * Lanes > 32) {
    constexpr unsigned apart = Step > 32 ? Step : 32;
    constexpr unsigned warps = Step * Lanes / apart;
    __shared__ T shared[Count][Threads];
    __syncthreads();  // an earlier call may still be reading
#pragma unroll
    for (int i = 0; i < Count; ++i) shared[i][threadIdx.x] = values[i];
    __syncthreads();
    const unsigned first = threadIdx.x - threadIdx.x / apart % warps * apart;
#pragma unroll
    for (int i = 0; i < Count; ++i) {
      values[i] = shared[i][first];
#pragma unroll
      for (unsigned warp = 1; warp < warps; ++warp)
        values[i] = combine(values[i], shared[i][first + warp * apart]);
    }
  }
}

struct Add {
  template <class T>
  TENSORBUS_INLINE T operator()(T a, T b) const {
    return a + b;
  }
};

struct Larger {
  template <class T>
  TENSORBUS_INLINE T operator()(T a, T b) const {
    return a > b || a != a ? a : b;
  }
};

template <class T>
TENSORBUS_INLINE T* partial_results(const Arguments& a) {
  return reinterpret_cast<T*>(a.workspace + counter_bytes);
}

/// Of the blocks that share a counter, the last to get here sees what the others wrote, and goes on
/// alone. None waits for another, and the counter ends at zero.
TENSORBUS_INLINE bool is_last_to_arrive(const Arguments& a, unsigned counter, unsigned blocks) {
  __syncthreads();
  bool last = false;
  if (threadIdx.x == 0) {
    __threadfence();
    last = atomicInc(reinterpret_cast<unsigned*>(a.workspace) + counter, blocks - 1) == blocks - 1;
    __threadfence();
  }
  return __syncthreads_or(last) != 0;
}

}  // namespace tensorbus::provider
