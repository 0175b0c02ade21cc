// Every convolution becomes a plain one over height and width.
#include "planner/operators/convolution.hpp"

#include <algorithm>
#include <utility>

namespace tensorbus::provider {
namespace {

/// cuDNN's fast kernels for a first layer want this many channels.
constexpr std::int64_t fewest_channels = 4;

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

}  // namespace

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

Tensor with_bias(Lowering& n, const Tensor& y) {
  if (!n.node.has_input(2)) return y;
  return n.compute(y + along(n.builder, n.builder.reshape(n.inputs[2], {y.shape[1]}), 1, y.rank()));
}

void check_filters(const Lowering& n, bool fit) {
  if (fit) return;
  refuse("the input ", to_string(n.inputs[0].shape), " does not fit the filters ",
         to_string(n.inputs[1].shape), " in ", n.node.integer("group", 1), " group(s)");
}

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
       {.check = check_window, .limits = "1 to 3 spatial axes; no `auto_pad` with dilations"}},
  };
}

}  // namespace tensorbus::provider
