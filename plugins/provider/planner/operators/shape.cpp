// Operators that compute shapes, or move elements without changing them. Most are only views.
#include <algorithm>
#include <stdexcept>

#include "planner/operators.hpp"
#include "tensor/text.hpp"

namespace tensorbus::provider {
namespace {

using detail::fail;

/// A position among `size` that may count from the end, brought between `low` and `high`.
std::int64_t clamp_position(std::int64_t position, std::int64_t size, std::int64_t low,
                            std::int64_t high) {
  return std::min(std::max(position < 0 ? position + size : position, low), high);
}

Tensor identity(Lowering& n) { return n.inputs[0]; }

Tensor shape_of(Lowering& n) {
  const Dims& shape = n.inputs[0].shape;
  const auto rank = std::ssize(shape);
  const std::int64_t start = clamp_position(n.node.integer("start", 0), rank, 0, rank);
  const std::int64_t end = clamp_position(n.node.integer("end", rank), rank, start, rank);
  return n.builder.integers(DType::int64, {end - start},
                            {shape.begin() + start, shape.begin() + end});
}

Tensor reshape(Lowering& n) {
  const Tensor& x = n.inputs[0];
  Dims shape = n.builder.read_integers(n.inputs[1]);
  for (std::size_t i = 0; i < std::min(shape.size(), x.rank()); ++i) {
    if (shape[i] == 0 && n.node.integer("allowzero", 0) == 0) shape[i] = x.shape[i];
  }
  if (const auto open = std::ranges::find(shape, -1); open != shape.end()) {
    *open = 1;
    if (const std::int64_t rest = count_of(shape); rest > 0) {
      *open = x.count() / rest;
    } else {
      // An empty batch: the other extents still say what is missing.
      const auto nonzero = [](Dims dims) { return std::erase(dims, 0), count_of(dims); };
      *open = nonzero(x.shape) / nonzero(shape);
    }
  }
  return n.builder.reshape(x, shape);
}

Tensor flatten(Lowering& n) {
  const Dims& shape = n.inputs[0].shape;
  const std::int64_t axis = n.node.integer("axis", 1);
  const auto split =
      axis == std::ssize(shape)
          ? shape.end()
          : shape.begin() + static_cast<std::ptrdiff_t>(resolve_axis(axis, shape.size()));
  return n.builder.reshape(n.inputs[0],
                           {count_of({shape.begin(), split}), count_of({split, shape.end()})});
}

Tensor squeeze(Lowering& n) {
  Dims shape = n.inputs[0].shape;
  const Dims axes = n.list("axes", 1);
  for (const std::int64_t axis : axes) {
    std::int64_t& extent = shape[resolve_axis(axis, shape.size())];
    if (std::abs(extent) != 1) {
      fail<std::invalid_argument>("axis ", axis, " of ", to_string(n.inputs[0].shape), " is not 1");
    }
    extent = -1;
  }
  std::erase(shape, axes.empty() ? 1 : -1);
  return n.builder.reshape(n.inputs[0], shape);
}

Tensor unsqueeze(Lowering& n) {
  const Dims axes = n.list("axes", 1);
  Dims shape(n.inputs[0].rank() + axes.size(), -1);
  for (const std::int64_t axis : axes) shape[resolve_axis(axis, shape.size())] = 1;
  for (const std::int64_t extent : n.inputs[0].shape) *std::ranges::find(shape, -1) = extent;
  return n.builder.reshape(n.inputs[0], shape);
}

Tensor transpose(Lowering& n) {
  Dims reversed = row_major(n.inputs[0].rank());
  std::ranges::reverse(reversed);
  return n.inputs[0].permuted(n.node.attribute("perm", reversed));
}

Tensor slice(Lowering& n) {
  Tensor view = n.inputs[0];
  const Dims starts = n.list("starts", 1);
  const Dims ends = n.list("ends", 2);
  Dims axes = n.list("axes", 3);
  Dims steps = n.list("steps", 4);
  if (axes.empty()) axes = row_major(starts.size());
  if (steps.empty()) steps.assign(starts.size(), 1);
  if (ends.size() != starts.size() || axes.size() != starts.size() ||
      steps.size() != starts.size() || std::ranges::count(steps, 0) > 0) {
    throw std::invalid_argument("starts, ends, axes and steps need one length, and no step of 0");
  }
  for (std::size_t i = 0; i < starts.size(); ++i) {
    const std::size_t axis = resolve_axis(axes[i], view.rank());
    const std::int64_t size = view.shape[axis];
    const std::int64_t step = std::clamp(steps[i], -max_elements, max_elements);
    const std::int64_t last = step > 0 ? size : size - 1;
    const std::int64_t start = clamp_position(starts[i], size, 0, last);
    // To ONNX Runtime the largest integers mean "all the way", when going backwards too.
    const bool to_the_front = step < 0 && (ends[i] == INT32_MAX || ends[i] == INT64_MAX);
    const std::int64_t end =
        to_the_front ? -1 : clamp_position(ends[i], size, step > 0 ? 0 : -1, last);
    const std::int64_t count = (end - start + step + (step > 0 ? -1 : 1)) / step;
    view = view.sliced(axis, start, std::max<std::int64_t>(count, 0), step);
  }
  return view;
}

/// Joins along `axis`, into a tensor of `shape`.
Tensor concat_integers(Builder& builder, DType dtype, const std::vector<Tensor>& parts,
                       std::size_t axis, const Dims& shape) {
  Dims axis_first = row_major(shape.size());
  std::swap(axis_first[0], axis_first[axis]);
  Dims values;
  for (const Tensor& part : parts) {
    std::ranges::copy(builder.read_integers(part.permuted(axis_first)), std::back_inserter(values));
  }
  Dims swapped = shape;
  std::swap(swapped[0], swapped[axis]);
  return builder.integers(dtype, swapped, values).permuted(axis_first);
}

Tensor concat(Lowering& n) {
  const Tensor& first = n.inputs[0];
  const std::size_t axis = resolve_axis(n.node.integer("axis", 1), first.rank());
  Dims shape = first.shape;
  shape[axis] = 0;
  for (const Tensor& part : n.inputs) {
    if (part.rank() != first.rank() ||
        part.sliced(axis, 0, 0).shape != first.sliced(axis, 0, 0).shape) {
      fail<std::invalid_argument>("the shapes ", to_string(first.shape), " and ",
                                  to_string(part.shape), " cannot be joined along axis ", axis);
    }
    shape[axis] += part.shape[axis];
  }
  if (is_integer(n.dtype)) return concat_integers(n.builder, n.dtype, n.inputs, axis, shape);
  // Such floats are often extents or a Resize's scales, which a narrow precision must not round.
  const auto is_known = [&](const Tensor& part) { return n.builder.is_constant(part); };
  if (is_float(n.dtype) && std::ranges::all_of(n.inputs, is_known)) {
    return n.builder.join_constants(n.inputs, axis, shape);
  }
  Tensor whole = n.builder.allocate(n.dtype, shape, first.order());
  std::int64_t start = 0;
  for (const Tensor& part : n.inputs) {
    n.builder.copy(part, whole.sliced(axis, start, part.shape[axis]));
    start += part.shape[axis];
  }
  return whole;
}

Tensor gather(Lowering& n) {
  const Tensor& x = n.inputs[0];
  const std::size_t axis = resolve_axis(n.node.integer("axis", 0), x.rank());
  std::vector<Tensor> parts;
  for (const std::int64_t index : n.builder.read_integers(n.inputs[1])) {
    if (index < -x.shape[axis] || index >= x.shape[axis]) {
      fail<std::invalid_argument>("there is no index ", index, " among ", x.shape[axis]);
    }
    parts.push_back(x.sliced(axis, index < 0 ? index + x.shape[axis] : index, 1));
  }
  Dims shape = x.shape;
  shape[axis] = std::ssize(parts);
  const Tensor picked = concat_integers(n.builder, x.dtype, parts, axis, shape);
  const auto place = shape.erase(shape.begin() + static_cast<std::ptrdiff_t>(axis));
  shape.insert(place, n.inputs[1].shape.begin(), n.inputs[1].shape.end());
  return n.builder.reshape(picked, shape);
}

std::string check_gather(const Graph& graph, const Node& node) {
  return is_integer(graph.values[node.inputs[0]].dtype) ? "" : "it is supported only for shapes";
}

}  // namespace

std::vector<Operator> shape_operators() {
  using enum Takes;
  return {
      {"Concat", 4, anything, {"axis"}, concat},
      {"Flatten", 1, anything, {"axis"}, flatten},
      {"Gather", 1, anything, {"axis"}, gather, check_gather},
      {"Identity", 1, anything, {}, identity},
      {"Reshape", 5, anything, {"allowzero"}, reshape},
      {"Shape", 1, anything, {"start", "end"}, shape_of},
      {"Slice", 1, anything, {"axes", "starts", "ends"}, slice},
      {"Squeeze", 1, anything, {"axes"}, squeeze},
      {"Transpose", 1, anything, {"perm"}, transpose},
      {"Unsqueeze", 1, anything, {"axes"}, unsqueeze},
  };
}

}  // namespace tensorbus::provider
