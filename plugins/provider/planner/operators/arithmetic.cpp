// Operators that combine the elements of several tensors, or change their type.
#include <algorithm>

#include "planner/operators.hpp"

namespace tensorbus::provider {
namespace {

template <Op Which>
Tensor accumulate(Lowering& n) {
  Tensor result = n.inputs[0];
  for (const Tensor& next : std::span(n.inputs).subspan(1))
    result = n.compute(apply(Which, result, next));
  return result;
}

template <Op Which>
Tensor swapped(Lowering& n) {
  return n.compute(apply(Which, n.inputs[1], n.inputs[0]));
}

Tensor mean(Lowering& n) {
  Tensor sum = n.inputs[0];
  for (const Tensor& next : std::span(n.inputs).subspan(1))
    sum = n.builder.store(sum + next, held_as(n.declared));
  return n.builder.store(sum / static_cast<double>(n.inputs.size()), n.declared);
}

void refuse_zero_divisor(const Lowering& n) {
  const Tensor& divisor = n.inputs[1];
  if (is_integer(divisor.dtype) && n.builder.is_constant(divisor) &&
      std::ranges::count(n.builder.read_integers(divisor.without_repeats()), 0) > 0) {
    refuse("an integer is divided by zero");
  }
}

Tensor divide(Lowering& n) {
  refuse_zero_divisor(n);
  return n.compute(n.inputs[0] / n.inputs[1]);
}

Tensor modulo(Lowering& n) {
  refuse_zero_divisor(n);
  const Formula divisor = n.inputs[1];
  const Formula rest = apply(is_float(n.declared) ? Op::fmod : Op::remainder, n.inputs[0], divisor);
  if (n.node.flag("fmod")) return n.compute(rest);
  // The result has the sign of the divisor, even if it is zero.
  const Formula negative = less(divisor, 0);
  const Formula moved = where(equal(less(rest, 0), negative), rest, rest + divisor);
  return n.compute(
      where(equal(rest, 0), where(negative, -0.0, 0).cast(held_as(n.declared)), moved));
}

Tensor power(Lowering& n) {
  const Formula x = n.inputs[0].broadcast_to(broadcast(n.inputs[0].shape, n.inputs[1].shape));
  const Formula given = n.builder.literal_or(n.inputs[1]);
  const double exponent =
      given.op() == Op::literal ? n.builder.read_reals(n.inputs[1].without_repeats())[0] : 0;
  if (exponent == 1) return x.tensor();
  if (exponent == 2) return n.compute(x * x);
  if (exponent == 3) return n.compute(x * x * x);
  if (!is_float(n.declared)) {
    // A GPU's pow may fall just short of a whole number.
    const Formula real = apply(Op::pow, x.cast(DType::float64), n.inputs[1]);
    return n.compute(real * (1 + 0x1p-50));
  }
  if (exponent == 0.5) return n.compute(apply(Op::sqrt, x));
  if (exponent == -0.5) return n.compute(1 / n.compute(apply(Op::sqrt, x)));
  if (exponent == -1) return n.compute(1 / x);
  return n.compute(apply(Op::pow, x, n.inputs[1]));
}

Tensor select(Lowering& n) { return n.compute(where(n.inputs[0], n.inputs[1], n.inputs[2])); }

Tensor cast(Lowering& n) {
  const Tensor& x = n.inputs[0];
  // Every step reads floats of any width, so widening them needs none.
  if (x.dtype == n.declared || (n.declared == DType::float32 && held_as(x.dtype) == n.declared))
    return x;
  return n.compute(Formula(x).cast(n.declared));
}

/// A scale or a zero point: one for all, for each place along an axis, or for each block of it.
Tensor quantization_parameter(Lowering& n, std::size_t input) {
  const Tensor& x = n.inputs[0];
  const Tensor& given = n.inputs[input];
  const std::int64_t block = n.node.integer("block_size", 0);
  if (given.count() == 1) return n.builder.reshape(given, {});
  const std::size_t axis = n.axis(1);
  if (block <= 0) return along(n.builder, given, axis, x.rank()).broadcast_to(x.shape);
  require_rank(given, x.rank(), x.rank());
  Dims shape = given.shape;
  shape[axis] *= std::min(block, max_elements);
  if (shape[axis] < x.shape[axis]) refuse("its blocks do not cover ", to_string(x.shape));
  return n.builder.reshape(given.split(axis, 1).held(axis + 1, block), shape)
      .sliced(axis, 0, x.shape[axis]);
}

Tensor quantize(Lowering& n) {
  const Tensor& x = n.inputs[0];
  Formula level = apply(Op::rint, Formula(x).cast(DType::float32) / quantization_parameter(n, 1));
  if (n.node.has_input(2)) level = level + quantization_parameter(n, 2);
  const double levels = size_of(n.declared) == 1 ? 256 : 65536;
  const double lowest = n.declared == DType::int8 || n.declared == DType::int16 ? -levels / 2 : 0;
  return n.compute(clamp(level, lowest, lowest + levels - 1));
}

Tensor dequantize(Lowering& n) {
  const Tensor& x = n.inputs[0];
  Formula level = x;
  if (n.node.has_input(2)) level = level - quantization_parameter(n, 2);
  return n.compute(level * quantization_parameter(n, 1));
}

std::string check_quantize(const Graph& graph, const Node& node) {
  // A narrow scale asks for the division to be rounded too.
  return graph.values[node.inputs[1]].dtype == DType::float32 ? "" : "its scale is not float32";
}

}  // namespace

std::vector<Operator> arithmetic_operators() {
  using enum Takes;
  return {
      {"Add", 7, anything, {}, accumulate<Op::add>},
      {"And", 7, anything, {}, accumulate<Op::both>},
      {"BitwiseAnd", 18, anything, {}, accumulate<Op::bit_and>},
      {"BitwiseOr", 18, anything, {}, accumulate<Op::bit_or>},
      {"BitwiseXor", 18, anything, {}, accumulate<Op::bit_xor>},
      {"Cast", 6, anything, {"to", "round_mode", "saturate"}, cast},
      {"CastLike", 15, anything, {"round_mode", "saturate"}, cast, {.unread = 1}},
      {"DequantizeLinear", 10, anything, {"axis", "block_size", "output_dtype"}, dequantize},
      {"Div", 7, anything, {}, divide},
      {"Equal", 7, anything, {}, accumulate<Op::equal>},
      {"Greater", 7, anything, {}, swapped<Op::less>},
      {"GreaterOrEqual", 12, anything, {}, swapped<Op::less_or_equal>},
      {"Less", 7, anything, {}, accumulate<Op::less>},
      {"LessOrEqual", 12, anything, {}, accumulate<Op::less_or_equal>},
      {"Max", 6, anything, {}, accumulate<Op::max>},
      {"Mean", 6, anything, {}, mean},
      {"Min", 6, anything, {}, accumulate<Op::min>},
      {"Mod", 10, anything, {"fmod"}, modulo},
      {"Mul", 7, anything, {}, accumulate<Op::multiply>},
      {"Or", 7, anything, {}, accumulate<Op::either>},
      {"Pow", 7, anything, {}, power},
      {"QuantizeLinear",
       10,
       anything,
       {"axis", "block_size", "output_dtype", "saturate"},
       quantize,
       {.check = check_quantize, .limits = "a float32 scale"}},
      {"Sub", 7, anything, {}, accumulate<Op::subtract>},
      {"Sum", 6, anything, {}, accumulate<Op::add>},
      {"Where", 9, anything, {}, select},
      {"Xor", 7, anything, {}, accumulate<Op::not_equal>},
  };
}

}  // namespace tensorbus::provider
