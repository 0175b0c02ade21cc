// Stands in for plugins/provider/kernels/device/hardware.cuh, so that a host compiler builds the
// generated kernels. It follows the PTX manual, and includes little, since each kernel includes it.
#pragma once

#include "support/cuda_on_host.hpp"

#define TENSORBUS_INLINE inline
#define __cluster_dims__(...)        // NOLINT(readability-identifier-naming)
#define __builtin_assume(condition)  // NOLINT(readability-identifier-naming)
#define TENSORBUS_GROUP_MMA(...) start_group_product(T{}, sums, sizeof sums / 4, left, right)

namespace tensorbus::provider {

// NOLINTBEGIN(bugprone-macro-parentheses)
#define TENSORBUS_MATH(name)                                    \
  inline float name(float x) { return __builtin_##name##f(x); } \
  inline float name##f(float x) { return name(x); }             \
  inline double name(double x) { return __builtin_##name(x); }
#define TENSORBUS_FOUR(a, b, c, d) \
  TENSORBUS_MATH(a) TENSORBUS_MATH(b) TENSORBUS_MATH(c) TENSORBUS_MATH(d)
// clang-format off
TENSORBUS_FOUR(sqrt, exp, expm1, log)
TENSORBUS_FOUR(log1p, floor, ceil, rint)
TENSORBUS_FOUR(sin, cos, tan, asin)
TENSORBUS_FOUR(acos, atan, sinh, cosh)
TENSORBUS_FOUR(tanh, asinh, acosh, atanh)
TENSORBUS_FOUR(erf, fabs, trunc, round)
// clang-format on
// NOLINTEND(bugprone-macro-parentheses)
inline float pow(float x, float y) { return __builtin_powf(x, y); }
inline double pow(double x, double y) { return __builtin_pow(x, y); }
inline float fmod(float x, float y) { return __builtin_fmodf(x, y); }
inline double fmod(double x, double y) { return __builtin_fmod(x, y); }
inline float fmaxf(float x, float y) { return __builtin_fmaxf(x, y); }
inline float fmaf(float x, float y, float z) { return static_cast<float>(double{x} * y + z); }
inline float rsqrtf(float x) { return 1 / sqrt(x); }

struct Half {
  unsigned short bits;
};
struct BFloat {
  unsigned short bits;
};

float widen(Half x);
Half to_half(float x);
BFloat to_bfloat(float x);
inline unsigned narrow_pair(Half, float first, float second) {
  return to_half(first).bits | unsigned{to_half(second).bits} << 16;
}
inline unsigned narrow_pair(BFloat, float first, float second) {
  return to_bfloat(first).bits | unsigned{to_bfloat(second).bits} << 16;
}
inline float quick_exp(float x) { return exp(x); }
inline float quick_reciprocal(float x) { return 1 / x; }

inline void await_predecessor() {}
void prefetch(const char* start, unsigned bytes);
char* shared_memory();

/// The target holds NaN until the copy is waited for.
void start_copy(char* to, const void* from, int bytes, bool wanted);
template <int Bytes, bool Reused>
void start_copy(char* to, const void* from, bool wanted) {
  start_copy(to, from, Bytes, wanted);
}
void end_copy_group();
void await_copies(int latest);
template <int Latest>
void await_copies() {
  await_copies(Latest);
}

void load_matrices(unsigned* to, const char* row, bool transposed);
template <bool Transposed>
void load_matrices(unsigned (&to)[4], const char* row) {
  load_matrices(to, row, Transposed);
}
void multiply_add(Half, float (&c)[4], const unsigned (&a)[4], const unsigned* b);
void multiply_add(BFloat, float (&c)[4], const unsigned (&a)[4], const unsigned* b);
void multiply_add(float, float (&c)[4], const unsigned (&a)[4], const unsigned* b);

/// Blocks run one by one here. So a kernel with clusters is run twice: first only up to the
/// meeting, to learn what each block has in its shared memory by then.
void meet_cluster();
inline void leave_cluster() {}
const float* in_block(unsigned rank, const float* own);

/// A group's product reads its factors as late as it may: when it is waited for.
unsigned long long describe_lines(const char* first);
void start_group_product(Half, float* sums, int count, unsigned long long left,
                         unsigned long long right);
void start_group_product(BFloat, float* sums, int count, unsigned long long left,
                         unsigned long long right);
inline void show_copies_to_groups() {}
inline void begin_group_products() {}
void end_group_products();
void await_group_products(int latest);
template <int Latest>
void await_group_products() {
  await_group_products(Latest);
}
inline void keep_in_order(float&) {}

}  // namespace tensorbus::provider
