#include <algorithm>
#include <cmath>

#include "planner/operators.hpp"

namespace tensorbus::provider {
namespace {

/// Each keeps the reduced axes, with one element.
using Reducer = Tensor (*)(Lowering&, const Tensor& x, const Dims& axes);

template <Reduction Which>
Tensor plain(Lowering& n, const Tensor& x, const Dims& axes) {
  if (Which == Reduction::mean) return n.builder.reduce(Which, as_real(x), axes);
  if (x.dtype != DType::boolean) return n.builder.reduce(Which, x, axes);
  return n.compute(less(0, n.builder.reduce(Which, Formula(x).cast(DType::int32), axes)));
}

Tensor l1(Lowering& n, const Tensor& x, const Dims& axes) {
  return n.builder.reduce(Reduction::sum, apply(Op::abs, x), axes);
}

Tensor sum_of_squares(Lowering& n, const Tensor& x, const Dims& axes) {
  return n.builder.reduce(Reduction::sum, x * x, axes);
}

Tensor l2(Lowering& n, const Tensor& x, const Dims& axes) {
  return n.compute(apply(Op::sqrt, as_real(sum_of_squares(n, x, axes))));
}

Tensor log_sum(Lowering& n, const Tensor& x, const Dims& axes) {
  return n.compute(apply(Op::log, n.builder.reduce(Reduction::sum, as_real(x), axes)));
}

Tensor log_sum_exp(Lowering& n, const Tensor& x, const Dims& axes) {
  const Formula peak = n.builder.reduce(Reduction::max, as_real(x), axes);
  const Formula shift = where(less(apply(Op::abs, peak), HUGE_VAL), peak, 0);
  return n.compute(
      apply(Op::log, n.builder.reduce(Reduction::sum, apply(Op::exp, x - shift), axes)) + shift);
}

Tensor unless_kept(Lowering& n, const Tensor& result, const Dims& axes) {
  if (n.node.flag("keepdims", true)) return result;
  Dims shape = result.shape;
  for (const std::int64_t axis : axes) shape[axis] = -1;
  std::erase(shape, -1);
  return n.builder.reshape(result, shape);
}

template <Reducer Reduce>
Tensor over_axes(Lowering& n) {
  const Tensor& x = n.inputs[0];
  Dims axes = n.list("axes", 1);
  for (std::int64_t& axis : axes) axis = static_cast<std::int64_t>(resolve_axis(axis, x.rank()));
  if (axes.empty() && !n.node.flag("noop_with_empty_axes")) axes = row_major(x.rank());
  return unless_kept(n, Reduce(n, x, axes), axes);
}

template <Reduction Which>
Tensor global_pool(Lowering& n) {
  return n.builder.reduce(Which, n.inputs[0], axes_from(2, n.inputs[0].rank()));
}

/// The first or last coordinate along `axis` at which `x` is extreme, or NaN.
Tensor position_of(Builder& builder, Reduction extreme, const Tensor& x, std::size_t axis,
                   bool last) {
  if (x.shape[axis] == 0) refuse("axis ", axis, " of ", to_string(x.shape), " is empty");
  const Dims axes{static_cast<std::int64_t>(axis)};
  Formula found = equal(x, builder.reduce(extreme, x, axes));
  if (is_float(x.dtype)) found = apply(Op::either, found, is_nan(x));
  const Formula at = where(found, builder.coordinates(x.shape[axis], axis, x.rank()),
                           last ? 0 : static_cast<double>(x.shape[axis] - 1));
  return builder.reduce(last ? Reduction::max : Reduction::min, at, axes);
}

template <Reduction Which>
Tensor arg_extreme(Lowering& n) {
  const std::size_t axis = n.axis(0);
  return unless_kept(
      n, position_of(n.builder, Which, n.inputs[0], axis, n.node.flag("select_last_index")),
      {static_cast<std::int64_t>(axis)});
}

Tensor hardmax(Lowering& n) {
  const Tensor& x = n.inputs[0];
  const std::size_t axis = n.axis(-1);
  const Tensor best = position_of(n.builder, Reduction::max, x, axis, false);
  return n.compute(
      equal(best, n.builder.coordinates(x.shape[axis], axis, x.rank())).cast(n.declared));
}

/// The tensor as [before, along, after, 1] `axis`.
Tensor around_axis(Builder& builder, const Tensor& x, std::size_t axis) {
  return builder.reshape(x, {count_of(part_of(x.shape, 0, axis)), x.shape[axis],
                             count_of(part_of(x.shape, axis + 1)), 1});
}

/// In rounds, each of which combines `taps` results of the one before, at growing distances.
template <Reduction Which>
Tensor cumulative(Lowering& n) {
  Builder& builder = n.builder;
  const Tensor& x = n.inputs[0];
  const std::size_t axis = resolve_axis(n.integer("axis", 1, 0), x.rank());
  if (x.count() == 0) return x;
  if (x.count() > max_elements / 2)
    refuse(to_string(x.shape), " is too large; run it in smaller batches");
  const std::int64_t size = x.shape[axis];
  const bool reverse = n.node.flag("reverse");
  const std::int64_t taps = std::clamp<std::int64_t>(std::min(size, (1 << 22) / x.count()), 2, 256);
  Tensor y = around_axis(builder, reverse ? x.flipped(axis) : x, axis);
  const bool exclusive = n.node.flag("exclusive");
  for (std::int64_t gap = 1; gap < size || (exclusive && gap == 1); gap *= taps) {
    const double skipped = exclusive && gap == 1 ? 1 : 0;
    const Formula back = builder.coordinates(std::min(taps, (size + gap - 1) / gap), 3, 4) *
                             static_cast<double>(gap) +
                         skipped;
    const Formula inside = apply(Op::less_or_equal, back, builder.coordinates(size, 1, 4));
    const Formula earlier =
        Formula::fetch(y, where(inside, back, 0) * static_cast<double>(-y.strides[1]));
    y = builder.reduce(Which, where(inside, earlier, Which == Reduction::sum ? 0 : 1), {3});
  }
  y = builder.reshape(y, x.shape);
  return reverse ? y.flipped(axis) : y;
}

}  // namespace

std::vector<Operator> reduction_operators() {
  using enum Reduction;
  using enum Takes;
  const std::vector<std::string_view> axes{"axes", "keepdims", "noop_with_empty_axes"};
  const std::vector<std::string_view> one_axis{"axis", "keepdims", "select_last_index"};
  const Traits second_known{.known = {1}};
  return {
      {"ArgMax", 1, anything, one_axis, arg_extreme<max>},
      {"ArgMin", 1, anything, one_axis, arg_extreme<min>},
      {"CumProd", 26, anything, {"exclusive", "reverse"}, cumulative<product>, second_known},
      {"CumSum", 11, anything, {"exclusive", "reverse"}, cumulative<sum>, second_known},
      {"GlobalAveragePool", 1, anything, {}, global_pool<mean>},
      {"GlobalMaxPool", 1, anything, {}, global_pool<max>},
      {"Hardmax", 13, anything, {"axis"}, hardmax},
      {"ReduceL1", 1, anything, axes, over_axes<l1>, second_known},
      {"ReduceL2", 1, anything, axes, over_axes<l2>, second_known},
      {"ReduceLogSum", 1, anything, axes, over_axes<log_sum>, second_known},
      {"ReduceLogSumExp", 1, anything, axes, over_axes<log_sum_exp>, second_known},
      {"ReduceMax", 1, anything, axes, over_axes<plain<max>>, second_known},
      {"ReduceMean", 1, anything, axes, over_axes<plain<mean>>, second_known},
      {"ReduceMin", 1, anything, axes, over_axes<plain<min>>, second_known},
      {"ReduceProd", 1, anything, axes, over_axes<plain<product>>, second_known},
      {"ReduceSum", 1, anything, axes, over_axes<plain<sum>>, second_known},
      {"ReduceSumSquare", 1, anything, axes, over_axes<sum_of_squares>, second_known},
  };
}

}  // namespace tensorbus::provider
