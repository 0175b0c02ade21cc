// Operators that make tensors from shapes and coordinates.
#include <algorithm>
#include <cmath>

#include "planner/operators.hpp"

namespace tensorbus::provider {
namespace {

Tensor shape_of(Lowering& n) {
  const Dims& shape = n.inputs[0].shape;
  const auto rank = std::ssize(shape);
  const auto position = [&](const char* key, std::int64_t otherwise) {
    const std::int64_t given = n.node.integer(key, otherwise);
    return std::max<std::int64_t>(given < 0 ? given + rank : given, 0);
  };
  const Dims part = part_of(shape, position("start", 0), position("end", rank));
  return n.builder.integers(DType::int64, {std::ssize(part)}, part);
}

Tensor size(Lowering& n) { return n.builder.integers(DType::int64, {}, {n.inputs[0].count()}); }

Tensor constant_of_shape(Lowering& n) {
  const Dims shape = n.builder.read_integers(n.inputs[0]);
  const auto value = n.node.attribute("value", std::shared_ptr<const Constant>{});
  if (!value) return n.builder.filled(n.declared, shape, 0);
  return n.builder.reshape(n.builder.constant(value), {}).broadcast_to(shape);
}

Tensor range(Lowering& n) {
  const auto scalar = [&](int i) { return n.builder.reshape(n.inputs[i], {}); };
  const auto number = [&](int i) { return n.builder.read_reals(scalar(i))[0]; };
  const double count = std::ceil((number(1) - number(0)) / number(2));
  if (number(2) == 0 || !(count <= max_elements))
    refuse("there is no range from ", number(0), " to ", number(1), " in steps of ", number(2));
  const Tensor steps = n.builder.coordinates(static_cast<std::int64_t>(std::max(count, 0.0)), 0, 1);
  return n.compute(scalar(0) + steps * scalar(2));
}

/// Column minus row, for the last two axes of `x`.
Formula diagonal_of(Builder& builder, const Tensor& x) {
  return builder.coordinates(x.shape.back(), 1, 2) -
         builder.coordinates(x.shape[x.rank() - 2], 0, 2);
}

Tensor eye_like(Lowering& n) {
  require_rank(n.inputs[0], 2, 2);
  const Formula k = Formula::integer(n.node.integer("k", 0), DType::int64);
  return n.compute(equal(diagonal_of(n.builder, n.inputs[0]), k).cast(n.declared));
}

Tensor triangle(Lowering& n) {
  const Tensor& x = n.inputs[0];
  require_rank(x, 2);
  const Formula k = n.node.has_input(1) ? Formula(n.builder.reshape(n.inputs[1], {})) : 0.0;
  const Formula diagonal = diagonal_of(n.builder, x);
  const Formula kept = n.node.flag("upper", true) ? apply(Op::less_or_equal, k, diagonal)
                                                  : apply(Op::less_or_equal, diagonal, k);
  return n.compute(where(kept, x, 0));
}

Tensor one_hot(Lowering& n) {
  Builder& builder = n.builder;
  Dims shape = n.inputs[0].shape;
  const std::size_t axis = resolve_axis(n.node.integer("axis", -1), shape.size() + 1);
  shape.insert(shape.begin() + static_cast<std::ptrdiff_t>(axis), 1);
  const std::int64_t depth = n.integer("depth", 1, 0);
  const Tensor values = builder.reshape(n.inputs[2], {2});
  const Formula index = Formula(builder.reshape(n.inputs[0], shape)).cast(DType::int64);
  const Formula place = where(less(index, 0), index + Formula::integer(depth, DType::int64), index);
  const auto value = [&](int i) { return builder.reshape(values.sliced(0, i, 1), {}); };
  return n.compute(
      where(equal(place, builder.coordinates(depth, axis, shape.size())), value(1), value(0)));
}

}  // namespace

std::vector<Operator> generator_operators() {
  using enum Takes;
  return {
      {"ConstantOfShape", 9, anything, {"value"}, constant_of_shape, {.known = {0}}},
      {"EyeLike", 9, anything, {"dtype", "k"}, eye_like, {.unread = 0}},
      {"OneHot", 9, anything, {"axis"}, one_hot, {.known = {1}}},
      {"Range", 11, anything, {"stash_type"}, range, {.known = {0, 1, 2}}},
      {"Shape", 1, anything, {"start", "end"}, shape_of, {.unread = 0}},
      {"Size", 1, anything, {}, size, {.unread = 0}},
      {"Trilu", 14, anything, {"upper"}, triangle},
  };
}

}  // namespace tensorbus::provider
