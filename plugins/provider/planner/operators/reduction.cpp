#include <algorithm>

#include "planner/operators.hpp"

namespace tensorbus::provider {
namespace {

/// Keeps the reduced axes, with one element each.
Tensor reduce(Builder& builder, Reduction reduction, const Tensor& x, const Dims& axes,
              DType dtype) {
  Dims shape = x.shape;
  for (const std::int64_t axis : axes) shape[resolve_axis(axis, x.rank())] = 1;
  return builder.add({Reduce{reduction}, {x}, builder.allocate(dtype, shape, x.order())});
}

Dims axes_from(std::size_t first, std::size_t rank) {
  Dims axes = row_major(rank);
  std::erase_if(axes, [&](std::size_t axis) { return axis < first; });
  return axes;
}

template <Reduction Which>
Tensor reduce_axes(Lowering& n) {
  const Tensor& x = n.inputs[0];
  Dims axes = n.list("axes", 1);
  if (axes.empty() && n.node.integer("noop_with_empty_axes", 0) != 0) return x;
  if (axes.empty()) axes = row_major(x.rank());
  Tensor result = reduce(n.builder, Which, x, axes, n.declared);
  if (n.node.integer("keepdims", 1) != 0) return result;
  Dims shape = x.shape;
  for (const std::int64_t axis : axes) shape[resolve_axis(axis, x.rank())] = -1;
  std::erase(shape, -1);
  return n.builder.reshape(result, shape);
}

template <Reduction Which>
Tensor global_pool(Lowering& n) {
  return reduce(n.builder, Which, n.inputs[0], axes_from(2, n.inputs[0].rank()), n.declared);
}

Tensor softmax(Lowering& n) {
  const Tensor& x = n.inputs[0];
  // Before opset 13 it spans every axis from the named one on.
  const Dims axes = n.node.version >= 13
                        ? Dims{n.node.integer("axis", -1)}
                        : axes_from(resolve_axis(n.node.integer("axis", 1), x.rank()), x.rank());
  constexpr DType wide = DType::float32;
  const Tensor peak = reduce(n.builder, Reduction::max, x, axes, wide);
  const Tensor lowered = n.builder.elementwise({Op::subtract}, {x, peak}, wide);
  const Tensor powers = n.builder.elementwise({Op::exp}, {lowered}, wide);
  return n.apply({Op::divide}, {powers, reduce(n.builder, Reduction::sum, powers, axes, wide)});
}

}  // namespace

std::vector<Operator> reduction_operators() {
  using enum Reduction;
  const std::vector<std::string_view> over_axes{"axes", "keepdims", "noop_with_empty_axes"};
  return {
      {"GlobalAveragePool", 1, Takes::floats, {}, global_pool<mean>},
      {"GlobalMaxPool", 1, Takes::floats, {}, global_pool<max>},
      {"ReduceMax", 1, Takes::floats, over_axes, reduce_axes<max>},
      {"ReduceMean", 1, Takes::floats, over_axes, reduce_axes<mean>},
      {"ReduceSum", 1, Takes::floats, over_axes, reduce_axes<sum>},
      {"Softmax", 1, Takes::floats, {"axis"}, softmax},
  };
}

}  // namespace tensorbus::provider
