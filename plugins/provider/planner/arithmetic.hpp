// Element types and scalar arithmetic, compiled for the host (folding) and the GPU (kernels).
#pragma once

#include <cmath>
#include <cstdint>

#ifdef __CUDACC__
#define TENSORBUS_ANYWHERE __host__ __device__
#else
#define TENSORBUS_ANYWHERE
#endif

namespace tensorbus::provider {

enum class DType : std::uint8_t { other, float32, float16, bfloat16, uint8, int32, int64 };

enum class Op : std::uint8_t {
  // With an operand.
  add,
  subtract,
  multiply,
  divide,
  max,
  min,
  // Without.
  relu,
  leaky_relu,
  sigmoid,
  hard_sigmoid,
  hard_swish,
  tanh,
  erf,
  exp,
  log,
  sqrt,
  abs,
  negate,
  round_to_float16,
  round_to_bfloat16,
};

/// One operation in a chain, applied to the running value.
struct Link {
  Op op{};
  bool swapped = false;  // the operand stands on the left
  float alpha = 0;
  float beta = 0;

  TENSORBUS_ANYWHERE bool has_operand() const { return op <= Op::min; }
};

TENSORBUS_ANYWHERE inline float clamp_to_unit(float x) { return x < 0 ? 0 : (x > 1 ? 1 : x); }

/// `round_to(x, dtype)` rounds to a narrow float, which host and GPU do in different ways.
template <class Round>
TENSORBUS_ANYWHERE float apply(const Link& link, float value, float operand, Round round_to) {
  const float x = link.swapped ? operand : value;
  const float y = link.swapped ? value : operand;
  switch (link.op) {
    case Op::add:
      return x + y;
    case Op::subtract:
      return x - y;
    case Op::multiply:
      return x * y;
    case Op::divide:
      return x / y;
    case Op::max:
      return x > y || std::isnan(x) ? x : y;
    case Op::min:
      return x < y || std::isnan(x) ? x : y;
    case Op::relu:
      return x < 0 ? 0 : x;
    case Op::leaky_relu:
      return x < 0 ? link.alpha * x : x;
    case Op::sigmoid:
      return 1 / (1 + expf(-x));
    case Op::hard_sigmoid:
      return clamp_to_unit(link.alpha * x + link.beta);
    case Op::hard_swish:
      return x * clamp_to_unit(x / 6 + 0.5F);
    case Op::tanh:
      return tanhf(x);
    case Op::erf:
      return erff(x);
    case Op::exp:
      return expf(x);
    case Op::log:
      return logf(x);
    case Op::sqrt:
      return sqrtf(x);
    case Op::abs:
      return fabsf(x);
    case Op::negate:
      return -x;
    case Op::round_to_float16:
      return round_to(x, DType::float16);
    case Op::round_to_bfloat16:
      return round_to(x, DType::bfloat16);
  }
  return x;
}

}  // namespace tensorbus::provider
