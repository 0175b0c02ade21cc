// Operators that pick elements by index.
#include <algorithm>
#include <cmath>

#include "planner/host_math.hpp"
#include "planner/operators.hpp"

namespace tensorbus::provider {
namespace {

/// From this size a table of floats counts as weights, which the precision narrows.
constexpr std::int64_t least_weights = 1 << 16;

/// Indices into one axis.
struct Pick {
  Tensor indices;
  std::int64_t size, stride;
};

/// Of constant indices, counted from the front.
Dims positions_in(const Builder& builder, const Tensor& indices, std::int64_t size) {
  Dims positions = builder.read_integers(indices);
  for (std::int64_t& index : positions) {
    if (index < -size || index >= size) refuse("there is no index ", index, " among ", size);
    if (index < 0) index += size;
  }
  return positions;
}

/// A GPU cannot throw, so an index that turns out to be wrong gives NaN, or 0 for other types.
Tensor look_up(Lowering& n, const Tensor& view, const std::vector<Pick>& picks) {
  if (view.count() == 0) return n.builder.filled(view.dtype, view.shape, 0);
  std::optional<Formula> distance;
  std::optional<Formula> valid;
  for (const auto& [indices, size, stride] : picks) {
    Formula position = indices;
    if (size == 0) refuse("there is no index among 0");
    if (n.builder.is_constant(indices)) {
      position =
          n.builder.integers(DType::int32, indices.shape, positions_in(n.builder, indices, size));
    } else {
      position = where(less(position, 0), position + static_cast<double>(size), position);
      const Formula inside = both(less(-1, position), less(position, static_cast<double>(size)));
      valid = valid ? both(*valid, inside) : inside;
      position = where(inside, position, 0).cast(DType::int32);
    }
    if (stride != 1) position = position * static_cast<double>(stride);
    distance = distance ? *distance + position : position;
  }
  Formula value = Formula::fetch(view, distance.value_or(0.0));
  if (valid) value = where(*valid, value, is_float(view.dtype) ? NAN : 0);
  return n.builder.store(value, view.dtype, row_major(view.rank()));
}

Tensor gather(Lowering& n) {
  Builder& builder = n.builder;
  Tensor x = n.inputs[0];
  const Tensor& indices = n.inputs[1];
  const std::size_t axis = n.axis(0);
  const std::int64_t size = x.shape[axis];
  const auto around = [&](const Dims& dims, const Dims& middle) {
    return joined(joined(part_of(dims, 0, axis), middle), part_of(dims, axis + 1));
  };
  const Dims shape = around(x.shape, indices.shape);
  if (count_of(shape) == 0) return builder.filled(x.dtype, shape, 0);
  if (builder.is_constant(indices)) {
    const Dims at = positions_in(builder, indices, size);
    const std::int64_t step = at.size() > 1 ? at[1] - at[0] : 1;
    if (std::ranges::adjacent_find(at, [&](auto a, auto b) { return b - a != step; }) == at.end())
      return builder.reshape(x.sliced(axis, at[0], std::ssize(at), step), shape);
  } else if (builder.is_constant(x) && is_float(x.dtype) && x.count() >= least_weights &&
             x.dtype != n.storage()) {
    x = builder.arrange(x, n.storage());
  }
  const Tensor view{x.buffer, x.dtype, shape, around(x.strides, Dims(indices.rank())), x.offset};
  return look_up(n, view,
                 {{builder.reshape(indices, around(Dims(x.rank(), 1), indices.shape)), size,
                   x.strides[axis]}});
}

/// The part of `x` that indices of `shape` span, with `axis` held at its start.
Tensor spanned(Tensor x, std::size_t axis, const Dims& shape) {
  require_rank(x, shape.size(), shape.size());
  for (std::size_t i = 0; i < shape.size(); ++i) {
    if (i != axis && shape[i] > x.shape[i])
      refuse("indices of ", to_string(shape), " do not fit ", to_string(x.shape));
  }
  x.shape = shape;
  return x.held(axis, shape[axis]);
}

Tensor gather_elements(Lowering& n) {
  const Tensor& x = n.inputs[0];
  const std::size_t axis = n.axis(0);
  return look_up(n, spanned(x, axis, n.inputs[1].shape),
                 {{n.inputs[1], x.shape[axis], x.strides[axis]}});
}

/// What tuples of indices along the last axis of `indices` pick from `x`.
std::pair<Tensor, std::vector<Pick>> tuples_in(Builder& builder, const Tensor& x,
                                               const Tensor& indices, std::size_t batch) {
  require_rank(indices, 1);
  const Dims places = part_of(indices.shape, 0, indices.rank() - 1);
  const std::size_t end = batch + indices.shape.back();
  if (batch > places.size() || end > x.rank() ||
      part_of(places, 0, batch) != part_of(x.shape, 0, batch))
    refuse("indices of ", to_string(indices.shape), " do not fit ", to_string(x.shape));
  const Dims strides = joined(part_of(x.strides, 0, batch), Dims(places.size() - batch));
  const Tensor view{x.buffer, x.dtype, joined(places, part_of(x.shape, end)),
                    joined(strides, part_of(x.strides, end)), x.offset};
  std::vector<Pick> picks;
  for (std::size_t axis = batch; axis < end; ++axis) {
    const Tensor column = indices.sliced(places.size(), static_cast<std::int64_t>(axis - batch), 1);
    picks.push_back({builder.reshape(column, joined(places, Dims(x.rank() - end, 1))),
                     x.shape[axis], x.strides[axis]});
  }
  return {view, picks};
}

Tensor gather_nd(Lowering& n) {
  const auto [view, picks] =
      tuples_in(n.builder, n.inputs[0], n.inputs[1], n.node.integer("batch_dims", 0));
  return look_up(n, view, picks);
}

/// With known indices, each element of the result knows where it comes from. `sources` is a
/// row-major table of that, and `targets` and `picks` say where in it each update goes.
Tensor scatter(Lowering& n, const Tensor& sources, const Tensor& targets,
               const std::vector<Pick>& picks) {
  const Tensor& updates = n.inputs[2];
  if (updates.count() == 0) return n.inputs[0];
  Dims moves(targets.count());
  for (const auto& [indices, size, stride] : picks) {
    const Dims positions = positions_in(n.builder, indices, size);
    for (std::size_t i = 0; i < moves.size(); ++i) moves[i] += positions[i] * stride;
  }
  constexpr std::int64_t untouched = INT32_MIN;
  Dims table(sources.count(), untouched);
  Tensor firsts = updates;
  firsts.shape = targets.shape;
  auto move = moves.begin();
  for_each_element(std::array{targets, firsts},
                   [&](const Dims& at) { table[at[0] + *move++] = at[1] - updates.offset; });

  // The axes that the table leaves out run through the updates as they do through the result.
  Tensor view{updates.buffer, updates.dtype, n.inputs[0].shape, Dims(sources.rank()),
              updates.offset};
  for (std::size_t back = 1; back <= std::min(updates.rank(), view.rank()); ++back) {
    if (sources.shape[view.rank() - back] != view.shape[view.rank() - back])
      view.strides[view.rank() - back] = updates.strides[updates.rank() - back];
  }
  const Formula source = n.builder.integers(DType::int32, sources.shape, table);
  const Formula kept = equal(source, static_cast<double>(untouched));
  return n.compute(where(kept, n.inputs[0], Formula::fetch(view, where(kept, 0, source))));
}

Tensor table_of(const Dims& shape) {
  return {-1, DType::int32, shape, dense_strides(shape, row_major(shape.size()))};
}

Tensor scatter_elements(Lowering& n) {
  const Tensor sources = table_of(n.inputs[0].shape);
  const Tensor& indices = n.inputs[1];
  const std::size_t axis = n.axis(0);
  if (indices.shape != n.inputs[2].shape) refuse("its indices and updates differ in shape");
  return scatter(n, sources, spanned(sources, axis, indices.shape),
                 {{indices, sources.shape[axis], sources.strides[axis]}});
}

Tensor scatter_nd(Lowering& n) {
  const Tensor& x = n.inputs[0];
  if (const Dims shape = tuples_in(n.builder, x, n.inputs[1], 0).first.shape;
      shape != n.inputs[2].shape)
    refuse("expected updates of ", to_string(shape), ", got ", to_string(n.inputs[2].shape));
  const std::size_t depth = n.inputs[1].shape.back();
  const Tensor sources = table_of(joined(part_of(x.shape, 0, depth), Dims(x.rank() - depth, 1)));
  const auto [targets, picks] = tuples_in(n.builder, sources, n.inputs[1], 0);
  return scatter(n, sources, targets, picks);
}

std::string check_scatter(const Graph&, const Node& node) {
  return node.text("reduction", "none") == "none" ? "" : "a reduction is not supported";
}

}  // namespace

std::vector<Operator> indexing_operators() {
  using enum Takes;
  const Traits scatters{.known = {1}, .check = check_scatter, .limits = "no reduction"};
  return {
      {"Gather", 1, anything, {"axis"}, gather},
      {"GatherElements", 11, anything, {"axis"}, gather_elements},
      {"GatherND", 11, anything, {"batch_dims"}, gather_nd},
      {"Scatter", 9, anything, {"axis"}, scatter_elements, {.known = {1}}},
      {"ScatterElements", 11, anything, {"axis", "reduction"}, scatter_elements, scatters},
      {"ScatterND", 11, anything, {"reduction"}, scatter_nd, scatters},
  };
}

}  // namespace tensorbus::provider
