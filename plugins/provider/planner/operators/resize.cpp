// Resizing goes axis by axis, from tables of the input positions and weights for each output.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "planner/operators.hpp"

namespace tensorbus::provider {
namespace {

struct Axis {
  std::size_t number;
  std::int64_t before, after;  // extents
  double scale;
};

std::vector<Axis> axes_of(const Lowering& n) {
  const Tensor& x = n.inputs[0];
  const Dims numbers = resolve_axes(n.node.attribute("axes", row_major(x.rank())), x.rank());
  const std::size_t scales_input = n.node.version < 11 ? 1 : 2;
  const std::vector<float> listed = n.node.attribute("scales", std::vector<float>{});
  const std::vector<double> scales = n.node.has_input(scales_input)
                                         ? n.builder.read_reals(n.inputs[scales_input])
                                         : std::vector<double>(listed.begin(), listed.end());
  const Dims sizes = n.list("sizes", 3);
  if ((sizes.empty() ? scales.size() : sizes.size()) != numbers.size())
    refuse("expected a scale or a size for each of ", numbers.size(), " axes");
  std::vector<Axis> axes;
  for (std::size_t i = 0; i < numbers.size(); ++i) {
    const auto before = static_cast<double>(x.shape[numbers[i]]);
    const double exact =
        sizes.empty() ? static_cast<float>(scales[i] * before) : static_cast<double>(sizes[i]);
    if (std::isnan(exact) || exact < 0 || exact > max_elements || (before == 0 && exact > 0))
      refuse("axis ", numbers[i], " of ", to_string(x.shape), " cannot be resized to ", exact);
    axes.push_back({static_cast<std::size_t>(numbers[i]), x.shape[numbers[i]],
                    static_cast<std::int64_t>(exact),
                    sizes.empty() ? scales[i] : exact / std::max(before, 1.0)});
  }
  const std::string policy = n.node.text("keep_aspect_ratio_policy", "stretch");
  if (sizes.empty() || policy == "stretch") return axes;
  const auto [least, most] = std::ranges::minmax(axes, {}, &Axis::scale);
  for (Axis& axis : axes) {
    axis.scale = policy == "not_larger" ? least.scale : most.scale;
    axis.after = std::llround(axis.scale * static_cast<double>(axis.before));
  }
  return axes;
}

/// Where an output lies in the input. In float32, so that ties fall as on the CPU provider.
float source_of(const std::string& mode, const Axis& axis, std::int64_t output) {
  const auto [at, scale] = std::array{static_cast<float>(output), static_cast<float>(axis.scale)};
  const auto [before, after] =
      std::array{static_cast<float>(axis.before), static_cast<float>(axis.after)};
  if (mode == "asymmetric") return at / scale;
  if (mode == "tf_half_pixel_for_nn") return (at + 0.5F) / scale;
  if (mode == "align_corners") return after > 1 ? at * (before - 1) / (after - 1) : 0;
  if (mode == "pytorch_half_pixel" && after == 1) return 0;
  const float shift =
      mode == "half_pixel_symmetric" ? before / 2 * (1 - after / (scale * before)) : 0;
  return shift + (at + 0.5F) / scale - 0.5F;
}

float nearest_to(const Node& node, const Axis& axis, float x) {
  if (node.version < 11) return axis.scale < 1 ? std::ceil(x) : std::floor(x);
  const std::string mode = node.text("nearest_mode", "round_prefer_floor");
  if (mode == "floor") return std::floor(x);
  if (mode == "ceil") return std::ceil(x);
  return mode == "round_prefer_ceil" ? std::floor(x + 0.5F) : std::ceil(x - 0.5F);
}

double cubic(double a, double distance) {
  if (distance <= 1) return ((a + 2) * distance - (a + 3)) * distance * distance + 1;
  return distance < 2 ? a * (((distance - 5) * distance + 8) * distance - 4) : 0;
}

/// [outputs, count] each. Nearest neighbours have no weights.
struct Taps {
  std::int64_t count = 1;
  Dims positions;
  std::vector<double> weights;
};

Taps taps_of(const Node& node, const Axis& axis) {
  const std::string mode = node.text("mode", "nearest");
  const std::string coordinates =
      node.text("coordinate_transformation_mode", node.version < 11 ? "asymmetric" : "half_pixel");
  const double stretch = node.flag("antialias") ? std::min(axis.scale, 1.0) : 1;
  const auto radius = static_cast<std::int64_t>(std::ceil((mode == "cubic" ? 2 : 1) / stretch));
  const auto inside = [&](std::int64_t at) {
    return std::clamp<std::int64_t>(at, 0, axis.before - 1);
  };
  Taps taps{mode == "nearest" ? 1 : 2 * radius};
  count_of({axis.after, taps.count});
  for (std::int64_t output = 0; output < axis.after; ++output) {
    const float x = source_of(coordinates, axis, output);
    if (mode == "nearest") {
      taps.positions.push_back(inside(static_cast<std::int64_t>(nearest_to(node, axis, x))));
      continue;
    }
    const std::int64_t first = static_cast<std::int64_t>(std::floor(x)) - radius + 1;
    for (std::int64_t at = first; at < first + taps.count; ++at) {
      const double distance = std::abs(static_cast<double>(at) - x) * stretch;
      const double weight = mode == "cubic"
                                ? cubic(node.attribute("cubic_coeff_a", -0.75F), distance)
                                : std::max(1 - distance, 0.0);
      taps.positions.push_back(inside(at));
      taps.weights.push_back(at != inside(at) && node.flag("exclude_outside") ? 0 : weight);
    }
    const std::span row = std::span(taps.weights).last(taps.count);
    const double sum = std::reduce(row.begin(), row.end());
    for (double& weight : row) weight /= sum;
  }
  return taps;
}

/// Whether output i is input i / factor.
bool merely_repeats(const Taps& taps, const Axis& axis) {
  if (axis.after % axis.before != 0) return false;
  for (std::int64_t i = 0; i < std::ssize(taps.positions); ++i) {
    const bool counts = taps.weights.empty() || taps.weights[i] != 0;
    if (counts && taps.positions[i] != i / taps.count / (axis.after / axis.before)) return false;
  }
  return true;
}

/// Up to two axes at once, with at most two taps each.
Tensor blend(Lowering& n, const Tensor& x, std::span<const std::pair<Axis, Taps>> parts,
             const Dims& order) {
  Builder& builder = n.builder;
  Tensor view = x;
  for (const auto& [axis, taps] : parts) view = view.held(axis.number, axis.after);
  const auto sample = [&](const auto& self, std::size_t i,
                          const std::optional<Formula>& distance) -> Formula {
    if (i == parts.size()) return Formula::fetch(view, *distance);
    const auto& [axis, taps] = parts[i];
    const Dims shape{axis.after, taps.count};
    const Tensor distances = builder.store(builder.integers(DType::int32, shape, taps.positions) *
                                               static_cast<double>(x.strides[axis.number]),
                                           DType::int32);
    std::optional<Formula> sum;
    for (std::int64_t tap = 0; tap < taps.count; ++tap) {
      const auto column = [&](const Tensor& table) {
        return along(builder, table.sliced(1, tap, 1), parts[i].first.number, x.rank());
      };
      Formula value =
          self(self, i + 1, distance ? *distance + column(distances) : column(distances));
      if (!taps.weights.empty())
        value = value * column(builder.reals(DType::float32, shape, taps.weights));
      sum = sum ? *sum + value : value;
    }
    return *sum;
  };
  return builder.store(sample(sample, 0, std::nullopt), x.dtype, order);
}

/// One axis, with any number of taps.
Tensor filter(Builder& builder, const Tensor& x, const Axis& axis, const Taps& taps) {
  Dims shape(x.rank() + 1, 1);
  shape[axis.number] = axis.after;
  shape.back() = taps.count;
  const Formula distance = builder.integers(DType::int32, shape, taps.positions) *
                           static_cast<double>(x.strides[axis.number]);
  const Tensor view = x.held(axis.number, axis.after);
  const Formula term = Formula::fetch(view.split(x.rank() - 1, 1), distance) *
                       builder.reals(DType::float32, shape, taps.weights);
  return builder.reshape(builder.reduce(Reduction::sum, term, {std::ssize(x.shape)}), view.shape);
}

Tensor resize(Lowering& n) {
  Tensor x = n.inputs[0];
  const Dims order = n.builder.order_among({x}, x.shape);
  const std::vector<Axis> axes = axes_of(n);
  Dims shape = x.shape;
  for (const Axis& axis : axes) shape[axis.number] = axis.after;
  if (count_of(shape) == 0) return n.builder.filled(x.dtype, shape, 0);
  std::vector<std::pair<Axis, Taps>> parts;
  for (const Axis& axis : axes) {
    Taps taps = taps_of(n.node, axis);
    if (merely_repeats(taps, axis)) {
      shape = x.held(axis.number, axis.after).shape;
      x = n.builder.reshape(x.split(axis.number, 1).held(axis.number + 1, axis.after / axis.before),
                            shape, order);
    } else if (taps.count > 2) {
      x = filter(n.builder, x, axis, taps);
    } else {
      parts.emplace_back(axis, std::move(taps));
    }
  }
  for (std::size_t i = 0; i < parts.size(); i += 2)
    x = blend(n, x, std::span(parts).subspan(i, std::min<std::size_t>(2, parts.size() - i)), order);
  return x;
}

std::string check_resize(const Graph& graph, const Node& node) {
  const std::string mode = node.text("mode", "nearest");
  if (mode != "nearest" && mode != "linear" && mode != "cubic") return "its mode is unknown";
  if (mode != "nearest" && !is_float(graph.values[node.inputs[0]].dtype))
    return "it interpolates only floats";
  const bool crops = node.text("coordinate_transformation_mode", "") == "tf_crop_and_resize";
  return crops ? "tf_crop_and_resize is not supported" : "";
}

}  // namespace

std::vector<Operator> resize_operators() {
  return {
      {"Resize",
       10,
       Takes::anything,
       {"antialias", "axes", "coordinate_transformation_mode", "cubic_coeff_a", "exclude_outside",
        "extrapolation_value", "keep_aspect_ratio_policy", "mode", "nearest_mode"},
       resize,
       {.known = {1, 2, 3},
        .check = check_resize,
        .limits = "no `tf_crop_and_resize`; integers only by `nearest`"}},
      {"Upsample",
       7,
       Takes::anything,
       {"mode", "scales"},
       resize,
       {.known = {1}, .check = check_resize, .limits = "integers only by `nearest`"}},
  };
}

}  // namespace tensorbus::provider
