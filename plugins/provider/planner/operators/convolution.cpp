// Every convolution becomes a plain one over height and width.
#include <algorithm>
#include <utility>

#include "planner/operators/window.hpp"

namespace tensorbus::provider {
namespace {

/// cuDNN's fast kernels for a first layer want this many channels.
constexpr std::int64_t fewest_channels = 4;

/// One spatial axis is an image of height 1.
Tensor as_image(const Tensor& x) { return x.rank() == 3 ? x.split(1, 1) : x; }

/// Patches that do not overlap are the rows of a matrix, after one copy.
Tensor embed_patches(Lowering& n, const Tensor& x, const Tensor& filters, const Dims& shape) {
  const auto [height, width] = std::array{filters.shape[2], filters.shape[3]};
  const Tensor patches = x.sliced(2, 0, shape[2] * height)
                             .sliced(3, 0, shape[3] * width)
                             .split(3, width)
                             .split(2, height);
  const std::int64_t length = filters.count() / shape[1];
  // Zeros make the rows long enough for tensor cores.
  const auto rows = [&](const Tensor& from, std::int64_t count) {
    return n.builder.pad(n.builder.reshape(from, {count, length}), n.storage(), {}, {0, 0},
                         {0, -length & 7});
  };
  const Tensor y = multiply_matrices(
      n.builder, rows(patches.permuted({0, 2, 4, 1, 3, 5}), count_of(shape) / shape[1]),
      rows(filters, shape[1]).transposed(), n.storage());
  return n.builder.reshape(y, {shape[0], shape[2], shape[3], shape[1]}).permuted({0, 3, 1, 2});
}

Tensor convolve(Lowering& n, const Tensor& x, const Tensor& filters, std::array<Sweep, 2> sweeps) {
  Builder& builder = n.builder;
  const Dims shape{x.shape[0], filters.shape[0], sweeps[0].count, sweeps[1].count};
  if (x.count() == 0 || filters.count() == 0) return builder.filled(n.storage(), shape, 0);
  const std::int64_t groups = n.node.integer("group", 1);
  const auto tiles = [](const Sweep& s) {
    return s.size > 1 && s.size == s.stride && s.dilation == 1 && s.before + s.after == 0;
  };
  if (groups == 1 && x.shape[1] < fewest_channels && std::ranges::all_of(sweeps, tiles))
    return embed_patches(n, x, filters, shape);

  const Dims none(4);
  Dims more_channels = none;
  if (groups == 1) more_channels[1] = std::max<std::int64_t>(fewest_channels - x.shape[1], 0);
  // Few of cuDNN's engines pad unevenly, so the odd part is written out.
  Dims before = none;
  Dims after = more_channels;
  for (std::size_t axis = 0; axis < 2; ++axis) {
    Sweep& s = sweeps.at(axis);
    const std::int64_t even = std::min(s.before, s.after);
    before[axis + 2] = std::exchange(s.before, even) - even;
    after[axis + 2] = std::exchange(s.after, even) - even;
  }
  return builder.add({Convolution{window_of(sweeps[0], sweeps[1]), groups},
                      {builder.pad(x, n.storage(), channels_last(), before, after),
                       builder.pad(filters, filters.dtype, channels_last(), none, more_channels)},
                      builder.allocate(n.storage(), shape, channels_last())});
}

/// The taps along the depth become further channels, and its places further images.
Tensor convolve_volumes(Lowering& n, const Tensor& filters, const std::vector<Sweep>& sweeps) {
  Builder& builder = n.builder;
  const Sweep& depth = sweeps[0];
  const Tensor x = builder.pad(n.inputs[0], n.storage(), {0, 2, 3, 4, 1},
                               {0, 0, depth.before, 0, 0}, {0, 0, depth.after, 0, 0});
  Tensor taps = x.split(2, 1);
  taps.shape[2] = depth.count;
  taps.strides[2] *= depth.stride;
  taps.shape[3] = depth.size;
  taps.strides[3] *= depth.dilation;
  const Tensor images = builder.reshape(
      taps.permuted({0, 2, 1, 3, 4, 5}),
      {x.shape[0] * depth.count, x.shape[1] * depth.size, x.shape[3], x.shape[4]}, channels_last());
  const Tensor flat = builder.reshape(
      filters,
      joined({filters.shape[0], filters.shape[1] * depth.size}, part_of(filters.shape, 3)));
  return convolve(n, images, flat, {sweeps[1], sweeps[2]})
      .split(0, depth.count)
      .permuted({0, 2, 1, 3, 4});
}

Tensor with_bias(Lowering& n, const Tensor& y) {
  if (!n.node.has_input(2)) return y;
  return n.compute(y + along(n.builder, n.builder.reshape(n.inputs[2], {y.shape[1]}), 1, y.rank()));
}

void check_filters(const Lowering& n, bool fit) {
  if (fit) return;
  refuse("the input ", to_string(n.inputs[0].shape), " does not fit the filters ",
         to_string(n.inputs[1].shape), " in ", n.node.integer("group", 1), " group(s)");
}

Tensor convolution(Lowering& n) {
  const Tensor& x = n.inputs[0];
  const Tensor& filters = n.inputs[1];
  const std::int64_t groups = n.node.integer("group", 1);
  require_rank(x, 3, 5);
  check_filters(n, x.rank() == filters.rank() && x.shape[1] == filters.shape[1] * groups &&
                       filters.shape[0] % groups == 0);
  const std::vector<Sweep> sweeps = sweeps_over(n.node, x, part_of(filters.shape, 2));
  if (sweeps.size() == 3) return with_bias(n, convolve_volumes(n, filters, sweeps));
  if (sweeps.size() == 2) return with_bias(n, convolve(n, x, filters, {sweeps[0], sweeps[1]}));
  const Tensor y = convolve(n, as_image(x), as_image(filters), {Sweep{}, sweeps[0]});
  return with_bias(n, n.builder.reshape(y, {y.shape[0], y.shape[1], y.shape[3]}));
}

/// For a transposed convolution, `count` is the result's extent, and `before` is cropped from it.
std::vector<Sweep> transposed_sweeps(const Node& node, const Tensor& x, const Dims& kernel) {
  std::vector<Sweep> sweeps = sweeps_of(node, kernel);
  const Dims extra = node.attribute("output_padding", Dims(kernel.size()));
  Dims wanted = node.attribute("output_shape", Dims{});
  if (wanted.size() == x.rank()) wanted = part_of(wanted, 2);
  if (extra.size() != kernel.size() || (!wanted.empty() && wanted.size() != kernel.size()))
    refuse("output_padding and output_shape do not fit the kernel ", to_string(kernel));
  const std::string auto_pad = node.text("auto_pad", "NOTSET");
  for (std::size_t i = 0; i < sweeps.size(); ++i) {
    Sweep& s = sweeps[i];
    const std::int64_t full = (x.shape[i + 2] - 1) * s.stride + s.reach() + extra[i];
    s.count = full - s.before - s.after;
    if (!wanted.empty() || auto_pad.starts_with("SAME")) {
      s.count = wanted.empty() ? std::min(x.shape[i + 2] * s.stride, full) : wanted[i];
      const std::int64_t total =
          std::max<std::int64_t>(full - std::max<std::int64_t>(s.count, 0), 0);
      s.before = (auto_pad == "SAME_UPPER" ? total : total + 1) / 2;
    }
    if (s.count < 1 || s.count > max_elements)
      refuse("its result would have ", s.count, " elements along an axis");
  }
  if (sweeps.size() == 1) sweeps.insert(sweeps.begin(), Sweep{});
  return sweeps;
}

/// Each phase of the stride is a plain convolution with its own share of the taps. They run as one,
/// whose channels are then spread over the pixels.
Tensor transposed_convolution(Lowering& n) {
  Builder& builder = n.builder;
  require_rank(n.inputs[0], 3, 4);
  const Tensor x = as_image(n.inputs[0]);
  const std::int64_t groups = n.node.integer("group", 1);
  check_filters(n, n.inputs[1].rank() == n.inputs[0].rank() && x.shape[1] == n.inputs[1].shape[0] &&
                       x.shape[1] % groups == 0);
  const Tensor filters = as_image(n.inputs[1]);
  const std::vector<Sweep> given =
      transposed_sweeps(n.node, n.inputs[0], part_of(n.inputs[1].shape, 2));
  const auto [down, across, each] = std::array{given[0].stride, given[1].stride, filters.shape[1]};

  std::array<Sweep, 2> plain;
  for (std::size_t i = 0; i < 2; ++i) {
    // Enough taps to reach the end of the result, which `output_padding` may put further out.
    const Sweep& s = given[i];
    const std::int64_t reach =
        std::max(s.reach(), s.before + s.count - (x.shape[i + 2] - 1) * s.stride);
    const std::int64_t taps = (reach + s.stride - 1) / s.stride;
    plain.at(i) = {
        .size = taps, .before = taps - 1, .after = taps - 1, .count = x.shape[i + 2] + taps - 1};
  }
  Tensor spread = builder.allocate(
      filters.dtype, {x.shape[1], each, plain[0].size * down, plain[1].size * across});
  const Tensor taps = spread.sliced(2, 0, given[0].size, given[0].dilation)
                          .sliced(3, 0, given[1].size, given[1].dilation);
  spread = builder.add(spread, {Builder::copy(filters, taps)}, true);
  const Tensor phases = builder
                            .reshape(spread, {groups, x.shape[1] / groups, each, plain[0].size,
                                              down, plain[1].size, across})
                            .flipped(3)
                            .flipped(5)
                            .permuted({0, 4, 6, 2, 1, 3, 5});
  Tensor y = convolve(n, x,
                      builder.reshape(phases, {groups * down * across * each, x.shape[1] / groups,
                                               plain[0].size, plain[1].size}),
                      plain);
  if (n.node.has_input(2)) {
    const Tensor bias = builder.reshape(n.inputs[2], {groups, 1, each}).held(1, down * across);
    y = n.compute(y + builder.reshape(bias, {y.shape[1], 1, 1}));
  }
  y = builder.reshape(y, {x.shape[0], groups, down, across, each, plain[0].count, plain[1].count});
  y = builder.reshape(y.permuted({0, 1, 4, 5, 2, 6, 3}),
                      {x.shape[0], groups * each, plain[0].count * down, plain[1].count * across},
                      channels_last());
  y = y.sliced(2, given[0].before, given[0].count).sliced(3, given[1].before, given[1].count);
  return n.inputs[0].rank() == 4 ? y : builder.reshape(y, {y.shape[0], y.shape[1], y.shape[3]});
}

}  // namespace

std::vector<Operator> convolution_operators() {
  return {
      {"Conv",
       1,
       Takes::floats,
       window_attributes_and({"group"}),
       convolution,
       {.check = check_window, .limits = "1 to 3 spatial axes; no `auto_pad` with dilations"}},
      {"ConvTranspose",
       1,
       Takes::floats,
       window_attributes_and({"group", "output_padding", "output_shape"}),
       transposed_convolution,
       {.check = check_window, .limits = "1 or 2 spatial axes; no `auto_pad` with dilations"}},
  };
}

}  // namespace tensorbus::provider
