// Convolution and pooling. One spatial axis is treated as an image of height 1.
#include <algorithm>
#include <stdexcept>
#include <utility>

#include "planner/operators.hpp"
#include "tensor/text.hpp"

namespace tensorbus::provider {
namespace {

using detail::fail;

/// cuDNN's fast kernels for a first layer want this many channels.
constexpr std::int64_t fewest_channels = 4;

Tensor as_image(Builder& builder, const Tensor& x) {
  if (x.rank() == 3) return builder.reshape(x, {x.shape[0], x.shape[1], 1, x.shape[2]});
  if (x.rank() != 4)
    fail<std::invalid_argument>("expected 3 or 4 dimensions, got ", to_string(x.shape));
  return x;
}

Tensor with_rank_of_input(Lowering& n, const Tensor& y) {
  return n.inputs[0].rank() == 4 ? y : n.builder.reshape(y, {y.shape[0], y.shape[1], y.shape[3]});
}

struct Sweep {
  Window window;
  Dims shape;  // of the result
};

Sweep sweep(const Node& node, const Tensor& image, const Dims& kernel) {
  const std::size_t axes = kernel.size();
  const Dims strides = node.attribute("strides", Dims(axes, 1));
  const Dims dilations = node.attribute("dilations", Dims(axes, 1));
  const std::string auto_pad = node.attribute<std::string>("auto_pad", "NOTSET");
  const bool same = auto_pad.starts_with("SAME");
  const Dims pads =
      same || auto_pad == "VALID" ? Dims(2 * axes) : node.attribute("pads", Dims(2 * axes));
  if (axes > 2 || strides.size() != axes || dilations.size() != axes || pads.size() != 2 * axes) {
    fail<std::invalid_argument>("strides, dilations and pads do not fit the kernel ",
                                to_string(kernel));
  }
  Sweep result{{}, image.shape};
  Window& window = result.window;
  for (std::size_t i = 0; i < axes; ++i) {
    const std::size_t axis = i + 2 - axes;
    const std::int64_t size = image.shape[axis + 2];
    const std::int64_t stride = window.stride[axis] = strides[i];
    const std::int64_t reach = ((window.size[axis] = kernel[i]) - 1) * dilations[i] + 1;
    window.dilation[axis] = dilations[i];
    std::int64_t& before = window.pad_before[axis] = pads[i];
    std::int64_t& after = window.pad_after[axis] = pads[i + axes];
    if (same) {
      const std::int64_t total =
          std::max<std::int64_t>((size - 1) / stride * stride + reach - size, 0);
      before = (auto_pad == "SAME_LOWER" ? total + 1 : total) / 2;
      after = total - before;
    }
    const bool round_up = node.integer("ceil_mode", 0) != 0;
    const std::int64_t room = size + before + after - reach + (round_up ? stride - 1 : 0);
    if (room < 0) {
      fail<std::invalid_argument>("the kernel ", to_string(kernel),
                                  " is larger than the padded input ", to_string(image.shape));
    }
    std::int64_t& count = result.shape[axis + 2] = room / stride + 1;
    // Rounding up never adds a window that starts in the padding.
    if (round_up && (count - 1) * stride >= size + before) --count;
  }
  return result;
}

Tensor convolution(Lowering& n) {
  Builder& builder = n.builder;
  const Tensor x = as_image(builder, n.inputs[0]);
  const Tensor filters = as_image(builder, n.inputs[1]);
  const std::int64_t groups = n.node.integer("group", 1);
  if (n.inputs[0].rank() != n.inputs[1].rank() || x.shape[1] != filters.shape[1] * groups ||
      filters.shape[0] % groups != 0) {
    fail<std::invalid_argument>("the input ", to_string(n.inputs[0].shape),
                                " does not fit the filters ", to_string(n.inputs[1].shape), " in ",
                                groups, " group(s)");
  }
  auto [window, shape] = sweep(n.node, x, {n.inputs[1].shape.begin() + 2, n.inputs[1].shape.end()});
  shape[1] = filters.shape[0];

  Tensor y = builder.scalar(0).broadcast_to(shape);
  if (x.count() > 0 && filters.count() > 0) {
    const Dims none(4);
    Dims more_channels = none;
    if (groups == 1) more_channels[1] = std::max<std::int64_t>(fewest_channels - x.shape[1], 0);
    // Few of cuDNN's engines pad unevenly, so the odd part is written out.
    Dims before = none;
    Dims after = more_channels;
    for (std::size_t axis = 0; axis < 2; ++axis) {
      const std::int64_t even = std::min(window.pad_before[axis], window.pad_after[axis]);
      before[axis + 2] = std::exchange(window.pad_before[axis], even) - even;
      after[axis + 2] = std::exchange(window.pad_after[axis], even) - even;
    }
    y = builder.add({Convolution{window},
                     {builder.pad(x, n.dtype, channels_last(), before, after),
                      builder.pad(filters, n.dtype, channels_last(), none, more_channels)},
                     builder.allocate(n.dtype, shape, channels_last())});
  }
  if (n.node.has_input(2))
    y = n.apply({Op::add}, {y, builder.reshape(n.inputs[2], {shape[1], 1, 1})});
  return with_rank_of_input(n, y);
}

template <Reduction Which>
Tensor pool(Lowering& n) {
  const Tensor x = as_image(n.builder, n.inputs[0]);
  const Dims kernel = n.node.attribute("kernel_shape", Dims{});
  if (kernel.size() + 2 != n.inputs[0].rank()) {
    fail<std::invalid_argument>("the kernel ", to_string(kernel), " does not fit the input ",
                                to_string(n.inputs[0].shape));
  }
  const auto [window, shape] = sweep(n.node, x, kernel);
  const Pool work{Which, window, n.node.integer("count_include_pad", 0) != 0};
  return with_rank_of_input(
      n, n.builder.add({work, {x}, n.builder.allocate(n.dtype, shape, x.order())}));
}

std::string check_window(const Graph& graph, const Node& node) {
  std::size_t axes = node.attribute("kernel_shape", Dims{}).size();
  if (axes == 0 && node.has_input(1)) axes = graph.values[node.inputs[1]].rank.value_or(2) - 2;
  if (axes != 1 && axes != 2) return "it is supported only for a known 1 or 2 spatial axes";
  for (const char* key : {"kernel_shape", "strides", "dilations", "pads"}) {
    const std::int64_t least = std::string_view(key) == "pads" ? 0 : 1;
    for (const std::int64_t value : node.attribute(key, Dims{})) {
      if (value < least || value > INT16_MAX)
        return detail::concat("its ", key, " are out of range");
    }
  }
  const std::int64_t groups = node.integer("group", 1);
  if (groups < 1 || groups > max_elements) return "its group is out of range";
  const std::string auto_pad = node.attribute<std::string>("auto_pad", "NOTSET");
  if (auto_pad.empty() || auto_pad == "NOTSET" || auto_pad == "VALID") return {};
  if (auto_pad != "SAME_UPPER" && auto_pad != "SAME_LOWER") return "its auto_pad is unknown";
  // ONNX Runtime and the standard disagree on what this means.
  const Dims dilations = node.attribute("dilations", Dims{});
  const bool dilated = std::ranges::any_of(dilations, [](std::int64_t d) { return d > 1; });
  return dilated ? "auto_pad with dilations is not supported" : "";
}

}  // namespace

std::vector<Operator> window_operators() {
  const auto window_and = [](std::vector<std::string_view> more) {
    more.insert(more.end(), {"auto_pad", "dilations", "kernel_shape", "pads", "strides"});
    return more;
  };
  using enum Takes;
  return {
      {"AveragePool", 1, floats, window_and({"ceil_mode", "count_include_pad"}),
       pool<Reduction::mean>, check_window},
      {"Conv", 1, floats, window_and({"group"}), convolution, check_window},
      {"MaxPool", 1, floats, window_and({"ceil_mode", "storage_order"}), pool<Reduction::max>,
       check_window},
  };
}

}  // namespace tensorbus::provider
