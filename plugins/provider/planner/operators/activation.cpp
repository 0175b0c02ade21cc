// Functions of one tensor's elements.
#include <cmath>

#include "planner/operators.hpp"

namespace tensorbus::provider {
namespace {

/// Integers are converted for it, as a few early forms allow them.
template <Op Which>
Tensor of_reals(Lowering& n) {
  return n.compute(apply(Which, as_real(n.inputs[0])));
}

template <Op Which>
Tensor unary(Lowering& n) {
  return n.compute(apply(Which, n.inputs[0]));
}

template <Formula (*Function)(const Formula&, const Node&)>
Tensor activation(Lowering& n) {
  return n.compute(Function(n.inputs[0], n.node));
}

Formula celu(const Formula& x, const Node& node) {
  const float alpha = node.attribute("alpha", 1.0F);
  return apply(Op::max, x, 0) + apply(Op::min, apply(Op::expm1, x / alpha) * alpha, 0);
}

Formula elu(const Formula& x, const Node& node) {
  return where(less(x, 0), apply(Op::expm1, x) * node.attribute("alpha", 1.0F), x);
}

Formula selu(const Formula& x, const Node& node) {
  return where(less(x, 0), apply(Op::expm1, x) * node.attribute("alpha", 1.6732632F), x) *
         node.attribute("gamma", 1.0507010F);
}

Formula gelu(const Formula& x, const Node& node) {
  return apply(node.text("approximate", "none") == "tanh" ? Op::gelu_tanh : Op::gelu, x);
}

Formula hard_sigmoid(const Formula& x, const Node& node) {
  return clamp(x * node.attribute("alpha", 0.2F) + node.attribute("beta", 0.5F), 0, 1);
}

Formula hard_swish(const Formula& x, const Node&) { return x * clamp(x * (1.0 / 6) + 0.5, 0, 1); }

Formula leaky_relu(const Formula& x, const Node& node) {
  return where(less(x, 0), x * node.attribute("alpha", 0.01F), x);
}

Formula thresholded_relu(const Formula& x, const Node& node) {
  return where(less(node.attribute("alpha", 1.0F), x), x, 0);
}

Formula softplus(const Formula& x, const Node&) {
  return apply(Op::relu, x) +
         apply(Op::log1p, apply(Op::exp, apply(Op::negate, apply(Op::abs, x))));
}

Formula mish(const Formula& x, const Node& node) { return x * apply(Op::tanh, softplus(x, node)); }

Formula softsign(const Formula& x, const Node&) { return x / (apply(Op::abs, x) + 1); }

Formula swish(const Formula& x, const Node& node) {
  const float alpha = node.attribute("alpha", 1.0F);
  return x * apply(Op::sigmoid, alpha == 1 ? x : x * alpha);
}

Formula reciprocal(const Formula& x, const Node&) { return 1 / x; }

Formula sign(const Formula& x, const Node&) {
  return where(less(0, x), 1, where(less(x, 0), -1, x));
}

Formula not_a_number(const Formula& x, const Node&) { return is_nan(x); }

Formula infinite(const Formula& x, const Node& node) {
  const auto is = [&](const char* wanted, double infinity) {
    return equal(x, node.flag(wanted, true) ? infinity : NAN);
  };
  return apply(Op::either, is("detect_negative", -HUGE_VAL), is("detect_positive", HUGE_VAL));
}

Formula complement(const Formula& x, const Node&) { return apply(Op::bit_xor, x, -1); }

Tensor shrink(Lowering& n) {
  const Formula x = as_real(n.inputs[0]);
  const float bias = n.node.attribute("bias", 0.0F);
  const float limit = n.node.attribute("lambd", 0.5F);
  return n.compute(where(less(x, -limit), x + bias, where(less(limit, x), x - bias, 0)));
}

Tensor clip(Lowering& n) {
  Formula result = n.inputs[0];
  const auto limit = [&](Op op, const char* attribute, std::size_t input) {
    if (n.node.has_input(input)) {
      result = apply(op, result, n.builder.reshape(n.inputs[input], {}));
    } else if (n.node.attributes.contains(attribute)) {
      result = apply(op, result, n.node.attribute(attribute, 0.0F));
    }
  };
  limit(Op::max, "min", 1);
  limit(Op::min, "max", 2);
  return n.compute(result);
}

Tensor parametric_relu(Lowering& n) {
  const Tensor& x = n.inputs[0];
  return n.compute(where(less(x, 0), x * n.inputs[1].broadcast_to(x.shape), x));
}

}  // namespace

std::vector<Operator> activation_operators() {
  using enum Takes;
  return {
      {"Abs", 6, anything, {}, unary<Op::abs>},
      {"Acos", 7, anything, {}, of_reals<Op::acos>},
      {"Acosh", 9, anything, {}, of_reals<Op::acosh>},
      {"Asin", 7, anything, {}, of_reals<Op::asin>},
      {"Asinh", 9, anything, {}, of_reals<Op::asinh>},
      {"Atan", 7, anything, {}, of_reals<Op::atan>},
      {"Atanh", 9, anything, {}, of_reals<Op::atanh>},
      {"BitwiseNot", 18, anything, {}, activation<complement>},
      {"Ceil", 6, anything, {}, of_reals<Op::ceil>},
      {"Celu", 12, anything, {"alpha"}, activation<celu>},
      {"Clip", 6, anything, {"min", "max"}, clip},
      {"Cos", 7, anything, {}, of_reals<Op::cos>},
      {"Cosh", 9, anything, {}, of_reals<Op::cosh>},
      {"Elu", 6, anything, {"alpha"}, activation<elu>},
      {"Erf", 9, anything, {}, of_reals<Op::erf>},
      {"Exp", 6, anything, {}, of_reals<Op::exp>},
      {"Floor", 6, anything, {}, of_reals<Op::floor>},
      {"Gelu", 20, anything, {"approximate"}, activation<gelu>},
      {"HardSigmoid", 6, anything, {"alpha", "beta"}, activation<hard_sigmoid>},
      {"HardSwish", 14, anything, {}, activation<hard_swish>},
      {"IsInf", 10, anything, {"detect_negative", "detect_positive"}, activation<infinite>},
      {"IsNaN", 9, anything, {}, activation<not_a_number>},
      {"LeakyRelu", 6, anything, {"alpha"}, activation<leaky_relu>},
      {"Log", 6, anything, {}, of_reals<Op::log>},
      {"Mish", 18, anything, {}, activation<mish>},
      {"Neg", 6, anything, {}, unary<Op::negate>},
      {"Not", 1, anything, {}, unary<Op::invert>},
      {"PRelu", 7, anything, {}, parametric_relu},
      {"Reciprocal", 6, anything, {}, activation<reciprocal>},
      {"Relu", 6, anything, {}, unary<Op::relu>},
      {"Round", 11, anything, {}, of_reals<Op::rint>},
      {"Selu", 6, anything, {"alpha", "gamma"}, activation<selu>},
      {"Shrink", 9, anything, {"bias", "lambd"}, shrink},
      {"Sigmoid", 6, anything, {}, of_reals<Op::sigmoid>},
      {"Sign", 9, anything, {}, activation<sign>},
      {"Sin", 7, anything, {}, of_reals<Op::sin>},
      {"Sinh", 9, anything, {}, of_reals<Op::sinh>},
      {"Softplus", 1, anything, {}, activation<softplus>},
      {"Softsign", 1, anything, {}, activation<softsign>},
      {"Sqrt", 6, anything, {}, of_reals<Op::sqrt>},
      {"Swish", 24, anything, {"alpha"}, activation<swish>},
      {"Tan", 7, anything, {}, of_reals<Op::tan>},
      {"Tanh", 6, anything, {}, of_reals<Op::tanh>},
      {"ThresholdedRelu", 10, anything, {"alpha"}, activation<thresholded_relu>},
  };
}

}  // namespace tensorbus::provider
