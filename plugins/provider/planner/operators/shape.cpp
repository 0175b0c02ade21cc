// Operators that move elements without changing them. Most are only views.
#include <algorithm>
#include <numeric>

#include "planner/operators.hpp"

namespace tensorbus::provider {
namespace {

/// A position among `size` that may count from the end, brought between `low` and `high`.
std::int64_t clamp_position(std::int64_t position, std::int64_t size, std::int64_t low,
                            std::int64_t high) {
  return std::min(std::max(position < 0 ? position + size : position, low), high);
}

Tensor identity(Lowering& n) { return n.inputs[0]; }

Tensor dropout(Lowering& n) {
  n.more = {n.builder.filled(DType::boolean, n.inputs[0].shape, 1)};
  return n.inputs[0];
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
      refuse("axis ", axis, " of ", to_string(n.inputs[0].shape), " is not 1");
    }
    extent = -1;
  }
  std::erase(shape, axes.empty() ? 1 : -1);
  return n.builder.reshape(n.inputs[0], shape);
}

Tensor unsqueeze(Lowering& n) {
  const Dims axes = n.list("axes", 1);
  Dims shape(n.inputs[0].rank() + axes.size(), -1);
  for (const std::int64_t axis : resolve_axes(axes, shape.size())) shape[axis] = 1;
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
    refuse("starts, ends, axes and steps need one length, and no step of 0");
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

Tensor concat(Lowering& n) {
  const Tensor& first = n.inputs[0];
  const std::size_t axis = n.axis(1);
  bool narrow = false;
  for (const Tensor& part : n.inputs) {
    if (part.rank() != first.rank() ||
        part.sliced(axis, 0, 0).shape != first.sliced(axis, 0, 0).shape) {
      refuse("the shapes ", to_string(first.shape), " and ", to_string(part.shape),
             " cannot be joined along axis ", axis);
    }
    narrow |= size_of(part.dtype) == 2 && !n.builder.is_constant(part);
  }
  const bool same =
      std::ranges::count(n.inputs, first.dtype, &Tensor::dtype) == std::ssize(n.inputs);
  return n.builder.concatenate(n.inputs, axis,
                               same ? first.dtype : (narrow ? n.storage() : DType::float32));
}

Tensor split(Lowering& n) {
  const Tensor& x = n.inputs[0];
  const std::size_t axis = n.axis(0);
  const std::int64_t total = x.shape[axis];
  const auto parts = std::ssize(n.node.outputs);
  Dims sizes = n.list("split", 1);
  if (sizes.empty()) {
    sizes.assign(parts, (total + parts - 1) / parts);
    sizes.back() = total - (parts - 1) * sizes[0];
  }
  if (std::ssize(sizes) != parts || std::ranges::min(sizes) < 0 ||
      std::ranges::max(sizes) > total || std::reduce(sizes.begin(), sizes.end()) != total) {
    refuse(total, " elements cannot be split into ", to_string(sizes), " for ", parts, " outputs");
  }
  std::int64_t start = sizes[0];
  for (const std::int64_t size : part_of(sizes, 1)) {
    n.more.push_back(x.sliced(axis, start, size));
    start += size;
  }
  return x.sliced(axis, 0, sizes[0]);
}

Tensor expand(Lowering& n) {
  return n.inputs[0].broadcast_to(
      broadcast(n.inputs[0].shape, n.builder.read_integers(n.inputs[1])));
}

Tensor tile(Lowering& n) {
  Tensor x = n.inputs[0];
  const Dims repeats = n.builder.read_integers(n.inputs[1]);
  require_rank(x, repeats.size(), repeats.size());
  count_of(repeats);
  for (std::size_t axis = 0; axis < repeats.size(); ++axis) {
    if (repeats[axis] == 1) continue;
    Dims shape = x.shape;
    shape[axis] *= repeats[axis];
    x = count_of(shape) == 0
            ? n.builder.filled(x.dtype, shape, 0)
            : n.builder.reshape(x.split(axis, x.shape[axis]).held(axis, repeats[axis]), shape);
  }
  return x;
}

std::int64_t block_size(const Node& node) {
  const std::int64_t size = node.integer("blocksize", 0);
  if (size < 1 || size > INT16_MAX) refuse("its blocksize is out of range");
  return size;
}

Tensor depth_to_space(Lowering& n) {
  const Tensor& x = n.inputs[0];
  require_rank(x, 4, 4);
  const std::int64_t b = block_size(n.node);
  const auto [batch, c, h, w] = std::array{x.shape[0], x.shape[1] / b / b, x.shape[2], x.shape[3]};
  const Tensor blocks =
      n.node.text("mode", "DCR") == "DCR"
          ? n.builder.reshape(x, {batch, b, b, c, h, w}).permuted({0, 3, 4, 1, 5, 2})
          : n.builder.reshape(x, {batch, c, b, b, h, w}).permuted({0, 1, 4, 2, 5, 3});
  return n.builder.reshape(blocks, {batch, c, h * b, w * b}, n.builder.order_among({x}, x.shape));
}

Tensor space_to_depth(Lowering& n) {
  const Tensor& x = n.inputs[0];
  require_rank(x, 4, 4);
  const std::int64_t b = block_size(n.node);
  const auto [batch, c, h, w] = std::array{x.shape[0], x.shape[1], x.shape[2] / b, x.shape[3] / b};
  const Dims axes =
      n.node.text("mode", "DCR") == "DCR" ? Dims{0, 3, 5, 1, 2, 4} : Dims{0, 1, 3, 5, 2, 4};
  return n.builder.reshape(n.builder.reshape(x, {batch, c, h, b, w, b}).permuted(axes),
                           {batch, c * b * b, h, w}, n.builder.order_among({x}, x.shape));
}

std::string check_dropout(const Graph& graph, const Node& node) {
  if (!node.has_input(2)) return {};
  const auto& mode = graph.values[node.inputs[2]].constant;
  return mode && mode->bytes == std::vector{std::byte{0}} ? "" : "training mode is not supported";
}

}  // namespace

std::vector<Operator> shape_operators() {
  using enum Takes;
  return {
      {"Concat", 4, anything, {"axis"}, concat},
      {"DepthToSpace", 1, anything, {"blocksize", "mode"}, depth_to_space},
      {"Dropout",
       7,
       anything,
       {"ratio", "seed"},
       dropout,
       {.outputs = 2, .check = check_dropout, .limits = "inference only"}},
      {"Expand", 8, anything, {}, expand, {.known = {1}}},
      {"Flatten", 1, anything, {"axis"}, flatten},
      {"Identity", 1, anything, {}, identity},
      {"Reshape", 5, anything, {"allowzero"}, reshape, {.known = {1}}},
      {"Slice", 1, anything, {"axes", "starts", "ends"}, slice, {.known = {1, 2, 3, 4}}},
      {"SpaceToDepth", 1, anything, {"blocksize", "mode"}, space_to_depth},
      {"Split",
       2,
       anything,
       {"axis", "num_outputs", "split"},
       split,
       {.known = {1}, .outputs = SIZE_MAX}},
      {"Squeeze", 1, anything, {"axes"}, squeeze, {.known = {1}}},
      {"Tile", 6, anything, {}, tile, {.known = {1}}},
      {"Transpose", 1, anything, {"perm"}, transpose},
      {"Unsqueeze", 1, anything, {"axes"}, unsqueeze, {.known = {1}}},
  };
}

}  // namespace tensorbus::provider
