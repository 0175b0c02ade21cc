#include "planner/operators/window.hpp"

#include <algorithm>

namespace tensorbus::provider {
namespace {

/// The last two axes at once, then the depth.
template <Reduction Which>
Tensor pool(Lowering& n) {
  Builder& builder = n.builder;
  Tensor x = n.inputs[0];
  std::vector<Sweep> sweeps = sweeps_over(n.node, x, n.node.attribute("kernel_shape", Dims{}));
  const auto over = [&](const Dims& images, const Sweep& rows, const Sweep& columns) {
    const Tensor from = builder.reshape(x, images);
    const Dims shape{images[0], images[1], rows.count, columns.count};
    return builder.add({Pool{Which, window_of(rows, columns), n.node.flag("count_include_pad")},
                        {from},
                        builder.allocate(x.dtype, shape, builder.order_among({from}, images))});
  };
  Dims shape = x.shape;
  for (std::size_t i = 0; i < sweeps.size(); ++i) shape[i + 2] = sweeps[i].count;
  if (sweeps.size() == 1)
    return builder.reshape(over({shape[0], shape[1], 1, x.shape[2]}, {}, sweeps[0]), shape);
  if (sweeps.size() == 2) return over(x.shape, sweeps[0], sweeps[1]);
  const std::int64_t depth = x.shape[2];
  x = over({shape[0], shape[1] * depth, x.shape[3], x.shape[4]}, sweeps[1], sweeps[2]);
  const Sweep still{.count = shape[3] * shape[4]};
  return builder.reshape(over({shape[0], shape[1], depth, still.count}, sweeps[0], still), shape);
}

}  // namespace

std::vector<Sweep> sweeps_of(const Node& node, const Dims& kernel) {
  const std::size_t axes = kernel.size();
  const Dims strides = node.attribute("strides", Dims(axes, 1));
  const Dims dilations = node.attribute("dilations", Dims(axes, 1));
  const std::string auto_pad = node.text("auto_pad", "NOTSET");
  const bool automatic = auto_pad.starts_with("SAME") || auto_pad == "VALID";
  const Dims pads = automatic ? Dims(2 * axes) : node.attribute("pads", Dims(2 * axes));
  if (strides.size() != axes || dilations.size() != axes || pads.size() != 2 * axes)
    refuse("strides, dilations and pads do not fit the kernel ", to_string(kernel));
  std::vector<Sweep> sweeps;
  for (std::size_t i = 0; i < axes; ++i) {
    if (kernel[i] < 1) refuse("the kernel ", to_string(kernel), " is empty");
    sweeps.push_back({kernel[i], strides[i], dilations[i], pads[i], pads[i + axes]});
  }
  return sweeps;
}

std::vector<Sweep> sweeps_over(const Node& node, const Tensor& x, const Dims& kernel) {
  if (kernel.size() + 2 != x.rank())
    refuse("the kernel ", to_string(kernel), " does not fit the input ", to_string(x.shape));
  std::vector<Sweep> sweeps = sweeps_of(node, kernel);
  const std::string auto_pad = node.text("auto_pad", "NOTSET");
  const bool round_up = node.flag("ceil_mode");
  for (std::size_t i = 0; i < sweeps.size(); ++i) {
    Sweep& s = sweeps[i];
    const std::int64_t size = x.shape[i + 2];
    if (auto_pad.starts_with("SAME")) {
      const std::int64_t total =
          std::max<std::int64_t>((size - 1) / s.stride * s.stride + s.reach() - size, 0);
      s.before = (auto_pad == "SAME_LOWER" ? total + 1 : total) / 2;
      s.after = total - s.before;
    }
    const std::int64_t room = size + s.before + s.after - s.reach() + (round_up ? s.stride - 1 : 0);
    if (room < 0)
      refuse("the kernel ", to_string(kernel), " is larger than the padded input ",
             to_string(x.shape));
    s.count = room / s.stride + 1;
    // Rounding up never adds a window that starts in the padding.
    if (round_up && (s.count - 1) * s.stride >= size + s.before) --s.count;
  }
  return sweeps;
}

Window window_of(const Sweep& rows, const Sweep& columns) {
  return {{rows.size, columns.size},
          {rows.stride, columns.stride},
          {rows.dilation, columns.dilation},
          {rows.before, columns.before},
          {rows.after, columns.after}};
}

std::string check_window(const Graph& graph, const Node& node) {
  std::size_t axes = node.attribute("kernel_shape", Dims{}).size();
  if (axes == 0 && node.has_input(1))
    axes = graph.values[node.inputs[1]].shape.value_or(Dims(2)).size() - 2;
  if (axes < 1 || axes > 3) return "it is supported only for a known 1 to 3 spatial axes";
  for (const std::string_view key :
       {"kernel_shape", "strides", "dilations", "pads", "output_padding"}) {
    const std::int64_t least = key.find("pad") != std::string_view::npos ? 0 : 1;
    for (const std::int64_t value : node.attribute(key, Dims{})) {
      if (value < least || value > INT16_MAX)
        return detail::concat("its ", key, " are out of range");
    }
  }
  const std::int64_t groups = node.integer("group", 1);
  if (groups < 1 || groups > max_elements) return "its group is out of range";
  // With dilations, ONNX Runtime and the standard disagree on what these two mean.
  const Dims dilations = node.attribute("dilations", Dims{});
  const bool dilated = std::ranges::any_of(dilations, [](std::int64_t d) { return d > 1; });
  if (dilated && node.flag("ceil_mode") && node.flag("count_include_pad"))
    return "ceil_mode with count_include_pad and dilations is not supported";
  const std::string auto_pad = node.text("auto_pad", "NOTSET");
  if (auto_pad.empty() || auto_pad == "NOTSET" || auto_pad == "VALID") return {};
  if (auto_pad != "SAME_UPPER" && auto_pad != "SAME_LOWER") return "its auto_pad is unknown";
  return dilated ? "auto_pad with dilations is not supported" : "";
}

std::vector<std::string_view> window_attributes_and(std::vector<std::string_view> more) {
  more.insert(more.end(), {"auto_pad", "dilations", "kernel_shape", "pads", "strides"});
  return more;
}

std::vector<Operator> window_operators() {
  return {
      {"AveragePool",
       1,
       Takes::floats,
       window_attributes_and({"ceil_mode", "count_include_pad"}),
       pool<Reduction::mean>,
       {.check = check_window,
        .limits = "1 to 3 spatial axes; with dilations, no `auto_pad`, nor `ceil_mode` together "
                  "with `count_include_pad`"}},
      {"MaxPool",
       1,
       Takes::floats,
       window_attributes_and({"ceil_mode", "storage_order"}),
       pool<Reduction::max>,
       {.check = check_window,
        .limits = "1 to 3 spatial axes; no `auto_pad` with dilations; no indices"}},
  };
}

}  // namespace tensorbus::provider
