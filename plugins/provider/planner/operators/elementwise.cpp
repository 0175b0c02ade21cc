#include <algorithm>
#include <stdexcept>

#include "planner/operators.hpp"
#include "tensor/text.hpp"

namespace tensorbus::provider {
namespace {

template <Op Which>
Tensor unary(Lowering& n) {
  return n.apply({Which}, {n.inputs[0]});
}

std::int64_t combine(Op op, std::int64_t a, std::int64_t b) {
  // Unsigned, so that overflow wraps as on other providers.
  const auto x = static_cast<std::uint64_t>(a);
  const auto y = static_cast<std::uint64_t>(b);
  switch (op) {
    case Op::add:
      return static_cast<std::int64_t>(x + y);
    case Op::subtract:
      return static_cast<std::int64_t>(x - y);
    case Op::multiply:
      return static_cast<std::int64_t>(x * y);
    case Op::max:
      return std::max(a, b);
    case Op::min:
      return std::min(a, b);
    default:
      if (b == 0) throw std::invalid_argument("an integer is divided by zero");
      return b == -1 ? static_cast<std::int64_t>(0 - x) : a / b;
  }
}

Tensor combine_integers(Builder& builder, Op op, const Tensor& a, const Tensor& b) {
  const Dims shape = broadcast(a.shape, b.shape);
  Dims values = builder.read_integers(a.broadcast_to(shape));
  std::ranges::transform(values, builder.read_integers(b.broadcast_to(shape)), values.begin(),
                         [&](std::int64_t x, std::int64_t y) { return combine(op, x, y); });
  return builder.integers(a.dtype, shape, values);
}

template <Op Which>
Tensor accumulate(Lowering& n) {
  Tensor result = n.inputs[0];
  for (const Tensor& next : std::span(n.inputs).subspan(1)) {
    result = is_integer(n.dtype) ? combine_integers(n.builder, Which, result, next)
                                 : n.apply({Which}, {result, next});
  }
  return result;
}

Tensor leaky_relu(Lowering& n) {
  return n.apply({.op = Op::leaky_relu, .alpha = n.node.attribute("alpha", 0.01F)}, {n.inputs[0]});
}

Tensor hard_sigmoid(Lowering& n) {
  return n.apply({.op = Op::hard_sigmoid,
                  .alpha = n.node.attribute("alpha", 0.2F),
                  .beta = n.node.attribute("beta", 0.5F)},
                 {n.inputs[0]});
}

Tensor clip(Lowering& n) {
  Tensor result = n.inputs[0];
  const auto limit = [&](Op op, const char* attribute, std::size_t input) {
    if (n.node.has_input(input)) {
      result = n.apply({op}, {result, n.builder.reshape(n.inputs[input], {})});
    } else if (n.node.attributes.contains(attribute)) {
      result = n.apply({op}, {result, n.builder.scalar(n.node.attribute(attribute, 0.0F))});
    }
  };
  limit(Op::max, "min", 1);
  limit(Op::min, "max", 2);
  return result;
}

Tensor cast(Lowering& n) {
  const Tensor& x = n.inputs[0];
  if (is_integer(n.declared))
    return n.builder.integers(n.declared, x.shape, n.builder.read_integers(x));
  if (x.dtype == n.declared) return x;
  if (n.declared == DType::float16) return n.apply({Op::round_to_float16}, {x});
  if (n.declared == DType::bfloat16) return n.apply({Op::round_to_bfloat16}, {x});
  // Every step reads floats of any width, so widening them needs none.
  return is_float(x.dtype) ? x : n.builder.arrange(x, n.declared, x.order());
}

std::string check_cast(const Graph& graph, const Node& node) {
  const DType from = graph.values[node.inputs[0]].dtype;
  const DType to = graph.values[node.outputs[0]].dtype;
  if (is_float(to) || from == to || (is_integer(from) && is_integer(to))) return {};
  return detail::concat("a cast from ", name_of(from), " to ", name_of(to), " is not supported");
}

/// A scale and a shift: constant ones are folded here, and then into a convolution before them.
Tensor batch_normalization(Lowering& n) {
  const Tensor& x = n.inputs[0];
  Dims per_channel(std::max<std::size_t>(x.rank(), 2) - 1, 1);
  if (x.rank() > 1) per_channel[0] = x.shape[1];
  const auto parameter = [&](int i) { return n.builder.reshape(n.inputs.at(i), per_channel); };
  const auto exactly = [&](Op op, std::vector<Tensor> operands) {
    return n.builder.elementwise({op}, std::move(operands), DType::float32);
  };
  const Tensor epsilon = n.builder.scalar(n.node.attribute("epsilon", 1e-5F));
  const Tensor deviation = exactly(Op::sqrt, {exactly(Op::add, {parameter(4), epsilon})});
  const Tensor scale = exactly(Op::divide, {parameter(1), deviation});
  const Tensor shift =
      exactly(Op::subtract, {parameter(2), exactly(Op::multiply, {parameter(3), scale})});
  return n.apply({Op::add}, {n.apply({Op::multiply}, {x, scale}), shift});
}

std::string check_batch_normalization(const Graph&, const Node& node) {
  if (node.integer("training_mode", 0) != 0) return "training mode is not supported";
  return node.integer("spatial", 1) == 1 ? "" : "statistics for each pixel are not supported";
}

}  // namespace

std::vector<Operator> elementwise_operators() {
  using enum Takes;
  return {
      {"Abs", 6, floats, {}, unary<Op::abs>},
      {"Add", 7, floats_and_shapes, {}, accumulate<Op::add>},
      {"BatchNormalization",
       7,
       floats,
       {"epsilon", "momentum", "spatial", "training_mode"},
       batch_normalization,
       check_batch_normalization},
      {"Cast", 6, anything, {"to", "round_mode", "saturate"}, cast, check_cast},
      {"Clip", 6, floats, {"min", "max"}, clip},
      {"Div", 7, floats_and_shapes, {}, accumulate<Op::divide>},
      {"Erf", 9, floats, {}, unary<Op::erf>},
      {"Exp", 6, floats, {}, unary<Op::exp>},
      {"HardSigmoid", 6, floats, {"alpha", "beta"}, hard_sigmoid},
      {"HardSwish", 14, floats, {}, unary<Op::hard_swish>},
      {"LeakyRelu", 6, floats, {"alpha"}, leaky_relu},
      {"Log", 6, floats, {}, unary<Op::log>},
      {"Max", 6, floats_and_shapes, {}, accumulate<Op::max>},
      {"Min", 6, floats_and_shapes, {}, accumulate<Op::min>},
      {"Mul", 7, floats_and_shapes, {}, accumulate<Op::multiply>},
      {"Neg", 6, floats, {}, unary<Op::negate>},
      {"Relu", 6, floats, {}, unary<Op::relu>},
      {"Sigmoid", 6, floats, {}, unary<Op::sigmoid>},
      {"Sqrt", 6, floats, {}, unary<Op::sqrt>},
      {"Sub", 7, floats_and_shapes, {}, accumulate<Op::subtract>},
      {"Sum", 6, floats, {}, accumulate<Op::add>},
      {"Tanh", 6, floats, {}, unary<Op::tanh>},
  };
}

}  // namespace tensorbus::provider
