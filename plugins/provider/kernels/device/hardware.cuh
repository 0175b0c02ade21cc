// All the PTX that the kernels use. The tests replace this file, to run the others on the host.
#pragma once

#define TENSORBUS_INLINE __device__ __forceinline__

namespace tensorbus::provider {

struct Half {
  unsigned short bits;
};
struct BFloat {
  unsigned short bits;
};

TENSORBUS_INLINE float widen(Half x) {
  float wide;
  asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(x.bits));
  return wide;
}

TENSORBUS_INLINE Half to_half(float x) {
  Half rounded;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(rounded.bits) : "f"(x));
  return rounded;
}

TENSORBUS_INLINE BFloat to_bfloat(float x) {
  BFloat rounded;
#if __CUDA_ARCH__ >= 800
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(rounded.bits) : "f"(x));
#else
  const unsigned bits = __float_as_uint(x);
  rounded.bits = x != x ? 0x7FFF : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
#endif
  return rounded;
}

/// Two values in one register, the first in its lower half.
TENSORBUS_INLINE unsigned narrow_pair(Half, float first, float second) {
#if __CUDA_ARCH__ >= 800
  unsigned pair;
  asm("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(pair) : "f"(first), "f"(second));
  return pair;
#else
  return to_half(first).bits | unsigned{to_half(second).bits} << 16;
#endif
}

#if __CUDA_ARCH__ >= 800
TENSORBUS_INLINE unsigned narrow_pair(BFloat, float first, float second) {
  unsigned pair;
  asm("cvt.rn.bf16x2.f32 %0, %2, %1;" : "=r"(pair) : "f"(first), "f"(second));
  return pair;
}
#endif

/// These two are good to about 21 bits.
TENSORBUS_INLINE float quick_exp(float x) {
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(x) : "f"(x * 1.4426950408889634F));
  return x;
}
TENSORBUS_INLINE float quick_reciprocal(float x) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

/// With programmatic dependent launch, a kernel starts while the one before it still runs. This
/// waits for that one's end, and lets the next one start.
TENSORBUS_INLINE void await_predecessor() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
  asm volatile("griddepcontrol.launch_dependents;" ::: "memory");
#endif
}

/// Address and size are multiples of 16.
TENSORBUS_INLINE void prefetch(const char* start, unsigned bytes) {
#if __CUDA_ARCH__ >= 900
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(__cvta_generic_to_global(start)),
               "r"(bytes));
#endif
}

TENSORBUS_INLINE char* shared_memory() {
  extern __shared__ __align__(1024) char bytes[];  // as swizzled lines need
  return bytes;
}

TENSORBUS_INLINE unsigned shared_address(const char* address) {
  return static_cast<unsigned>(__cvta_generic_to_shared(address));
}

/// From global into shared memory; zeros unless `wanted`. `Reused` lets it stay in the L1 cache.
template <int Bytes, bool Reused>
TENSORBUS_INLINE void start_copy(char* to, const void* from, bool wanted) {
#if __CUDA_ARCH__ >= 800
  const unsigned long long source = __cvta_generic_to_global(from);
  if constexpr (Bytes == 16 && !Reused) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(to)),
                 "l"(source), "r"(wanted ? 16 : 0)
                 : "memory");
  } else {
    asm volatile("cp.async.ca.shared.global [%0], [%1], %2, %3;" ::"r"(shared_address(to)),
                 "l"(source), "n"(Bytes), "r"(wanted ? Bytes : 0)
                 : "memory");
  }
#else
  struct alignas(Bytes) Chunk {
    unsigned words[Bytes / 4];
  } chunk{};
  if (wanted) chunk = *static_cast<const Chunk*>(from);
  *reinterpret_cast<Chunk*>(to) = chunk;
#endif
}

TENSORBUS_INLINE void end_copy_group() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

/// Waits for all of this thread's groups of copies but the `Latest`.
template <int Latest>
TENSORBUS_INLINE void await_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_group %0;" ::"n"(Latest) : "memory");
#endif
}

/// Four matrices of 8 rows of 16 bytes. Lane i names row i % 8 of matrix i / 8.
template <bool Transposed>
TENSORBUS_INLINE void load_matrices(unsigned (&to)[4], const char* row) {
  if constexpr (Transposed) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                 : "r"(shared_address(row))
                 : "memory");
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                 : "r"(shared_address(row))
                 : "memory");
  }
}

#define TENSORBUS_MMA(shape_and_types, a0, a1, a2, a3, b0, b1)                    \
  asm volatile("mma.sync.aligned." shape_and_types                                \
               " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
               : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])                   \
               : "r"(a0), "r"(a1), "r"(a2), "r"(a3), "r"(b0), "r"(b1))

/// On the tensor cores, a warp adds to 16 x 8 sums the products of 16 and 8 rows of 32 bytes.
TENSORBUS_INLINE void multiply_add(Half, float (&c)[4], const unsigned (&a)[4], const unsigned* b) {
#if __CUDA_ARCH__ >= 800
  TENSORBUS_MMA("m16n8k16.row.col.f32.f16.f16.f32", a[0], a[1], a[2], a[3], b[0], b[1]);
#else
#pragma unroll
  for (int i = 0; i < 2; ++i) {
    asm volatile(
        "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32"
        " {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
        : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
        : "r"(a[2 * i]), "r"(a[2 * i + 1]), "r"(b[i]));
  }
#endif
}

#if __CUDA_ARCH__ >= 800
TENSORBUS_INLINE void multiply_add(BFloat, float (&c)[4], const unsigned (&a)[4],
                                   const unsigned* b) {
  TENSORBUS_MMA("m16n8k16.row.col.f32.bf16.bf16.f32", a[0], a[1], a[2], a[3], b[0], b[1]);
}

/// The tensor cores would cut the low bits off, which shrinks every product.
TENSORBUS_INLINE unsigned to_tf32(unsigned bits) {
  asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(__uint_as_float(bits)));
  return bits;
}

TENSORBUS_INLINE void multiply_add(float, float (&c)[4], const unsigned (&a)[4],
                                   const unsigned* b) {
  TENSORBUS_MMA("m16n8k8.row.col.f32.tf32.tf32.f32", to_tf32(a[0]), to_tf32(a[1]), to_tf32(a[2]),
                to_tf32(a[3]), to_tf32(b[0]), to_tf32(b[1]));
}
#endif

#if __CUDA_ARCH__ >= 900
/// After this, each block of the cluster may read what the others have put into shared memory.
TENSORBUS_INLINE void meet_cluster() {
  asm volatile("barrier.cluster.arrive.release; barrier.cluster.wait.acquire;" ::: "memory");
}

/// Keeps this block's shared memory until the others have read it. Each has by now used what it
/// read, so no release is needed, which would wait for the stores of the result.
TENSORBUS_INLINE void leave_cluster() {
  asm volatile("barrier.cluster.arrive.relaxed; barrier.cluster.wait;" ::: "memory");
}

/// The same place in the shared memory of another block of the cluster.
TENSORBUS_INLINE const float* in_block(unsigned rank, const float* own) {
  const float* theirs;
  asm("mapa.u64 %0, %1, %2;" : "=l"(theirs) : "l"(own), "r"(rank));
  return theirs;
}
#else
void meet_cluster();
void leave_cluster();
const float* in_block(unsigned rank, const float* own);
#endif

// The rest is for compute capability 9.0 alone.

/// Names 32 bytes of each of some swizzled lines of 128. Adding 1 moves 16 bytes along them.
TENSORBUS_INLINE unsigned long long describe_lines(const char* first) {
  constexpr unsigned long long swizzled = 1ULL << 62 | (1024ULL / 16) << 32 | 1ULL << 16;
  return swizzled | (shared_address(first) & 0x3FFFF) / 16;
}

TENSORBUS_INLINE void show_copies_to_groups() {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}
TENSORBUS_INLINE void begin_group_products() {
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}
TENSORBUS_INLINE void end_group_products() {
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}
template <int Latest>
TENSORBUS_INLINE void await_group_products() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(Latest) : "memory");
}
/// Keeps the compiler from reading a sum before the wait that precedes this.
TENSORBUS_INLINE void keep_in_order(float& sum) { asm volatile("" : "+f"(sum)::"memory"); }

/// The body of `P::multiply_add(sums, left, right)`. Each sum is an operand of the instruction, so
/// their list is generated with the kernel.
#define TENSORBUS_GROUP_MMA(shape_types_and_operands, ...)                                 \
  asm volatile("wgmma.mma_async.sync.aligned." shape_types_and_operands ", 1, 1, 1, 0, 0;" \
               : __VA_ARGS__                                                               \
               : "l"(left), "l"(right))

}  // namespace tensorbus::provider
