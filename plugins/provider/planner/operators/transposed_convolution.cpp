#include <algorithm>

#include "planner/operators/convolution.hpp"

namespace tensorbus::provider {
namespace {

/// Here `count` is the result's extent, and `before` is cropped from it.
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
Tensor spread_images(Lowering& n, const Tensor& x, const Tensor& filters,
                     std::span<const Sweep> given, bool adds_bias) {
  Builder& builder = n.builder;
  const std::int64_t groups = n.node.integer("group", 1);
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
  if (adds_bias) {
    const Tensor bias = builder.reshape(n.inputs[2], {groups, 1, each}).held(1, down * across);
    y = n.compute(y + builder.reshape(bias, {y.shape[1], 1, 1}));
  }
  y = builder.reshape(y, {x.shape[0], groups, down, across, each, plain[0].count, plain[1].count});
  y = builder.reshape(y.permuted({0, 1, 4, 5, 2, 6, 3}),
                      {x.shape[0], groups * each, plain[0].count * down, plain[1].count * across},
                      channels_last());
  return y.sliced(2, given[0].before, given[0].count).sliced(3, given[1].before, given[1].count);
}

/// The places along the depth become further images, and its taps further channels. Each layer of
/// the result then sums those that fall on it.
Tensor spread_volumes(Lowering& n, std::span<const Sweep> given) {
  Builder& builder = n.builder;
  const Tensor& x = n.inputs[0];
  const Tensor& filters = n.inputs[1];
  const Sweep& depth = given[0];
  const Dims shape{x.shape[0], filters.shape[1] * n.node.integer("group", 1), depth.count,
                   given[1].count, given[2].count};
  if (x.count() == 0 || filters.count() == 0) return builder.filled(n.storage(), shape, 0);
  const std::int64_t places = x.shape[2];
  const Tensor images =
      builder.reshape(x.permuted({0, 2, 1, 3, 4}),
                      {x.shape[0] * places, x.shape[1], x.shape[3], x.shape[4]}, channels_last());
  const Tensor flat = builder.reshape(
      filters, joined({x.shape[1], filters.shape[1] * depth.size}, part_of(filters.shape, 3)));
  // [batch, places, height, width, channels, taps]
  const Tensor shares = spread_images(n, images, flat, given.subspan(1), false)
                            .split(1, depth.size)
                            .split(0, places)
                            .permuted({0, 1, 4, 5, 2, 3});

  Dims distances;
  for (std::int64_t layer = 0; layer < depth.count; ++layer) {
    for (std::int64_t tap = 0; tap < depth.size; ++tap) {
      const std::int64_t at = layer + depth.before - tap * depth.dilation;
      const bool falls = at >= 0 && at % depth.stride == 0 && at / depth.stride < places;
      distances.push_back(falls ? at / depth.stride * shares.strides[1] : -1);
    }
  }
  const Formula distance =
      builder.integers(DType::int32, {1, depth.count, 1, 1, 1, depth.size}, distances);
  const Formula share = Formula::fetch(shares.held(1, depth.count), apply(Op::relu, distance));
  const Tensor sums = builder.reduce(Reduction::sum, where(less(distance, 0), 0, share), {5});
  return builder.reshape(sums.permuted({0, 4, 1, 2, 3, 5}), shape);
}

}  // namespace

Tensor transposed_convolution(Lowering& n) {
  const Tensor& x = n.inputs[0];
  const Tensor& filters = n.inputs[1];
  require_rank(x, 3, 5);
  check_filters(n, filters.rank() == x.rank() && x.shape[1] == filters.shape[0] &&
                       x.shape[1] % n.node.integer("group", 1) == 0);
  const std::vector<Sweep> given = transposed_sweeps(n.node, x, part_of(filters.shape, 2));
  if (x.rank() == 5) return with_bias(n, spread_volumes(n, given));
  const Tensor y = spread_images(n, as_image(x), as_image(filters), given, n.node.has_input(2));
  return x.rank() == 4 ? y : n.builder.reshape(y, {y.shape[0], y.shape[1], y.shape[3]});
}

}  // namespace tensorbus::provider
