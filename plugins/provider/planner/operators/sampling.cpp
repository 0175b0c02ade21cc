// Operators that read beyond a tensor's edges.
#include <algorithm>

#include "planner/operators.hpp"

namespace tensorbus::provider {
namespace {

std::int64_t folded_into(const std::string& mode, std::int64_t at, std::int64_t size) {
  if (mode != "wrap" && (mode != "reflect" || size == 1))
    return std::clamp<std::int64_t>(at, 0, size - 1);
  const std::int64_t period = mode == "wrap" ? size : 2 * size - 2;
  at = (at % period + period) % period;
  return at < size ? at : period - at;
}

Tensor pad(Lowering& n) {
  Builder& builder = n.builder;
  Tensor x = n.inputs[0];
  const Dims pads = n.list("pads", 1);
  const Dims axes =
      n.node.has_input(3) ? resolve_axes(n.list("axes", 3), x.rank()) : row_major(x.rank());
  if (pads.size() != 2 * axes.size())
    refuse("the pads ", to_string(pads), " do not fit ", to_string(x.shape));
  const Dims order = builder.order_among({x}, x.shape);
  Dims before(x.rank());
  Dims after(x.rank());
  Dims shape = x.shape;
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const std::size_t axis = axes[i];
    const std::int64_t front = std::clamp(pads[i], -max_elements, max_elements);
    const std::int64_t back = std::clamp(pads[i + axes.size()], -max_elements, max_elements);
    before[axis] = std::max<std::int64_t>(front, 0);
    after[axis] = std::max<std::int64_t>(back, 0);
    shape[axis] += front + back;
    const std::int64_t kept = shape[axis] - before[axis] - after[axis];
    if (shape[axis] < 0)
      refuse("the pads ", to_string(pads), " crop more than ", to_string(n.inputs[0].shape));
    x = x.sliced(axis, before[axis] - front, std::max<std::int64_t>(kept, 0));
  }
  if (count_of(shape) == 0) return builder.filled(x.dtype, shape, 0);
  if (shape == x.shape) return x;

  const std::string mode = n.node.text("mode", "constant");
  const Tensor filler = n.node.has_input(2)
                            ? builder.reshape(n.inputs[2], {})
                            : builder.filled(DType::float32, {}, n.node.attribute("value", 0.0F));
  if (x.count() == 0) {
    if (mode != "constant") refuse(to_string(x.shape), " has no edge to pad from");
    return filler.broadcast_to(shape);
  }
  if (mode == "constant" && builder.is_constant(filler) && builder.read_reals(filler)[0] == 0)
    return builder.pad(x, x.dtype, order, before, after);
  Tensor view = x;
  std::optional<Formula> distance;
  std::optional<Formula> inside;
  for (std::size_t axis = 0; axis < x.rank(); ++axis) {
    if (shape[axis] == x.shape[axis]) continue;
    Dims distances;
    Dims flags;
    for (std::int64_t at = -before[axis]; at < x.shape[axis] + after[axis]; ++at) {
      distances.push_back(folded_into(mode, at, x.shape[axis]) * x.strides[axis]);
      flags.push_back(at >= 0 && at < x.shape[axis] ? 1 : 0);
    }
    const auto table = [&](DType dtype, const Dims& values) -> Formula {
      return along(builder, builder.integers(dtype, {shape[axis]}, values), axis, x.rank());
    };
    view = view.held(axis, shape[axis]);
    distance =
        distance ? *distance + table(DType::int32, distances) : table(DType::int32, distances);
    inside = inside ? both(*inside, table(DType::boolean, flags)) : table(DType::boolean, flags);
  }
  const Formula value = Formula::fetch(view, *distance);
  return builder.store(mode == "constant" ? where(*inside, value, filler) : value, x.dtype, order);
}

std::string check_pad(const Graph& graph, const Node& node) {
  const std::string mode = node.text("mode", "constant");
  if (mode != "constant" && mode != "reflect" && mode != "edge" && mode != "wrap")
    return "its mode is unknown";
  // Each padded axis takes two of a step's inputs.
  const bool is_deep = graph.values[node.inputs[0]].shape.value_or(Dims{}).size() > 6;
  return is_deep ? "it has more than 6 dimensions" : "";
}

/// One of the pixels around a point, along one axis.
struct Neighbour {
  Formula distance, inside, weight;
};

std::vector<Neighbour> neighbours_of(const Node& node, const Formula& unit, std::int64_t extent,
                                     std::int64_t stride) {
  const auto size = static_cast<double>(extent);
  const bool corners = node.flag("align_corners");
  Formula at = corners ? (unit + 1) / 2 * (size - 1) : ((unit + 1) * size - 1) / 2;
  const std::string padding = node.text("padding_mode", "zeros");
  const bool nearest = node.text("mode", "linear") == "nearest";
  if (nearest) at = apply(Op::rint, at);
  if (const double span = corners ? size - 1 : size; padding == "reflection" && span > 0) {
    const double edge = corners ? 0 : -0.5;
    at = span + edge - apply(Op::abs, apply(Op::fmod, apply(Op::abs, at - edge), 2 * span) - span);
  }
  if (padding != "zeros") at = clamp(at, 0, size - 1);
  const auto pixel = [&](const Formula& place, const Formula& weight) -> Neighbour {
    const Formula inside = both(less(-1, place), less(place, size));
    return {where(inside, place, 0).cast(DType::int32) * static_cast<double>(stride), inside,
            weight};
  };
  if (nearest) return {pixel(apply(Op::rint, at), 1)};
  const Formula low = apply(Op::floor, at);
  return {pixel(low, low + 1 - at), pixel(low + 1, at - low)};
}

Tensor grid_sample(Lowering& n) {
  const Tensor& x = n.inputs[0];
  const Tensor& grid = n.inputs[1];
  require_rank(x, 4, 4);
  if (grid.rank() != 4 || grid.shape[0] != x.shape[0] || grid.shape[3] != 2 ||
      x.shape[2] * x.shape[3] == 0)
    refuse("a grid of ", to_string(grid.shape), " does not fit ", to_string(x.shape));
  const auto around = [&](std::int64_t component, std::size_t axis) {
    return neighbours_of(n.node, grid.sliced(3, component, 1).permuted({0, 3, 1, 2}), x.shape[axis],
                         x.strides[axis]);
  };
  const Tensor view = x.held(2, grid.shape[1]).held(3, grid.shape[2]);
  Formula sum = 0.0;
  for (const Neighbour& row : around(1, 2)) {
    for (const Neighbour& column : around(0, 3)) {
      const Formula value = Formula::fetch(view, row.distance + column.distance);
      sum = sum + where(both(row.inside, column.inside), value * row.weight * column.weight, 0);
    }
  }
  return n.builder.compute(sum, n.declared, n.builder.order_among({x}, x.shape));
}

std::string check_grid_sample(const Graph& graph, const Node& node) {
  if (node.text("mode", "linear").ends_with("cubic")) return "cubic interpolation is not supported";
  const auto is_image = [&](int value) {
    return graph.values[value].shape.value_or(Dims{}).size() == 4;
  };
  return node.version < 20 || std::ranges::any_of(node.inputs, is_image)
             ? ""
             : "it is supported only for a known 2 spatial axes";
}

}  // namespace

std::vector<Operator> sampling_operators() {
  return {
      {"GridSample",
       16,
       Takes::floats,
       {"align_corners", "mode", "padding_mode"},
       grid_sample,
       {.check = check_grid_sample, .limits = "2 spatial axes; not cubic"}},
      {"Pad",
       2,
       Takes::anything,
       {"mode", "pads", "value"},
       pad,
       {.known = {1, 3}, .check = check_pad, .limits = "at most 6 dimensions"}},
  };
}

}  // namespace tensorbus::provider
