#include <algorithm>

#include "planner/operators.hpp"

namespace tensorbus::provider {
namespace {

float epsilon_of(const Node& node) { return node.attribute("epsilon", 1e-5F); }

/// Input `i`, with one element for each channel of the first.
Tensor per_channel(Lowering& n, std::size_t i) {
  const Tensor& x = n.inputs[0];
  if (x.rank() < 2) return n.builder.reshape(n.inputs.at(i), {});
  return along(n.builder, n.builder.reshape(n.inputs.at(i), {x.shape[1]}), 1, x.rank());
}

/// A scale and a shift: constant ones are folded here, and then into a convolution before them.
Tensor batch_normalization(Lowering& n) {
  const auto exactly = [&](const Formula& formula) {
    return n.builder.store(formula, held_as(n.declared));
  };
  const Tensor scale =
      exactly(per_channel(n, 1) / apply(Op::sqrt, per_channel(n, 4) + epsilon_of(n.node)));
  const Tensor shift = exactly(per_channel(n, 2) - per_channel(n, 3) * scale);
  return n.compute(n.compute(n.inputs[0] * scale) + shift);
}

std::string check_batch_normalization(const Graph&, const Node& node) {
  if (node.flag("training_mode")) return "training mode is not supported";
  return node.flag("spatial", true) ? "" : "statistics for each pixel are not supported";
}

Tensor instance_normalization(Lowering& n) {
  const Tensor& x = n.inputs[0];
  require_rank(x, 2);
  const Tensor y = n.builder.normalize(Norm::standard, x, axes_from(2, x.rank()),
                                       epsilon_of(n.node), n.storage());
  return n.compute(y * per_channel(n, 1) + per_channel(n, 2));
}

Tensor group_normalization(Lowering& n) {
  const Tensor& x = n.inputs[0];
  require_rank(x, 2, max_rank - 1);
  const std::int64_t groups = n.node.integer("num_groups", 1);
  if (groups < 1 || x.shape[1] % groups != 0)
    refuse(x.shape[1], " channels make no ", groups, " groups");
  if (x.count() == 0) return x;
  const Tensor grouped = x.split(1, x.shape[1] / groups);
  const Tensor y = n.builder.normalize(Norm::standard, grouped, axes_from(2, grouped.rank()),
                                       epsilon_of(n.node), n.storage());
  return n.compute(n.builder.reshape(y, x.shape) * per_channel(n, 1) + per_channel(n, 2));
}

template <Norm Which>
Tensor layer_normalization(Lowering& n) {
  const Tensor& x = n.inputs[0];
  const Dims axes = axes_from(n.axis(-1), x.rank());
  if (n.node.outputs.size() > 1) {
    const Tensor mean = n.builder.reduce(Reduction::mean, x, axes);
    const Tensor variance = n.builder.reduce(Reduction::mean, (x - mean) * (x - mean), axes);
    n.more = {mean,
              n.builder.store(1 / apply(Op::sqrt, variance + epsilon_of(n.node)), DType::float32)};
  }
  const Formula y = n.builder.normalize(Which, x, axes, epsilon_of(n.node), n.storage()) *
                    n.inputs[1].broadcast_to(x.shape);
  return n.compute(n.node.has_input(2) ? y + n.inputs[2].broadcast_to(x.shape) : y);
}

Tensor lp_normalization(Lowering& n) {
  const Tensor& x = n.inputs[0];
  const Dims axes{static_cast<std::int64_t>(n.axis(-1))};
  const Formula norm = n.node.integer("p", 2) == 1
                           ? Formula(n.builder.reduce(Reduction::sum, apply(Op::abs, x), axes))
                           : apply(Op::sqrt, n.builder.reduce(Reduction::sum, x * x, axes));
  return n.compute(where(equal(norm, 0), 0, x / norm));
}

Tensor mean_variance_normalization(Lowering& n) {
  const Tensor& x = n.inputs[0];
  const Dims axes = resolve_axes(n.node.attribute("axes", Dims{0, 2, 3}), x.rank());
  const Formula centred = x - n.builder.reduce(Reduction::mean, x, axes);
  return n.compute(
      centred /
      (apply(Op::sqrt, n.builder.reduce(Reduction::mean, centred * centred, axes)) + 1e-9));
}

/// The sum over neighbouring channels is a pool along them.
Tensor local_response_normalization(Lowering& n) {
  const Tensor& x = n.inputs[0];
  require_rank(x, 2);
  const std::int64_t size = n.node.integer("size", 1);
  if (size < 1 || size > INT16_MAX) refuse("its size is out of range");
  const Tensor squares =
      n.builder.reshape(n.builder.store(x * x, DType::float32),
                        {x.shape[0], 1, x.shape[1], count_of(part_of(x.shape, 2))});
  const Window window{
      .size = {size, 1}, .pad_before = {(size - 1) / 2, 0}, .pad_after = {size / 2, 0}};
  const Tensor means =
      n.builder.add({Pool{Reduction::mean, window, true},
                     {squares},
                     n.builder.allocate(DType::float32, squares.shape, squares.order())});
  const Formula base = n.builder.reshape(means, x.shape) * n.node.attribute("alpha", 1e-4F) +
                       n.node.attribute("bias", 1.0F);
  return n.compute(x / apply(Op::pow, base, n.node.attribute("beta", 0.75F)));
}

template <Norm Which>
Tensor softmax(Lowering& n) {
  const Tensor& x = n.inputs[0];
  // Before opset 13 it spans every axis from the named one on.
  const Dims axes = n.node.version >= 13 ? Dims{static_cast<std::int64_t>(n.axis(-1))}
                                         : axes_from(n.axis(1), x.rank());
  return n.builder.normalize(Which, x, axes, 0, n.storage());
}

}  // namespace

std::vector<Operator> norm_operators() {
  using enum Takes;
  return {
      {"BatchNormalization",
       7,
       anything,
       {"epsilon", "momentum", "spatial", "training_mode"},
       batch_normalization,
       {.check = check_batch_normalization, .limits = "inference only"}},
      {"GroupNormalization",
       21,
       floats,
       {"epsilon", "num_groups", "stash_type"},
       group_normalization},
      {"InstanceNormalization", 6, floats, {"epsilon"}, instance_normalization},
      {"LRN", 1, floats, {"alpha", "beta", "bias", "size"}, local_response_normalization},
      {"LayerNormalization",
       17,
       floats,
       {"axis", "epsilon", "stash_type"},
       layer_normalization<Norm::standard>,
       {.outputs = 3}},
      {"LogSoftmax", 1, floats, {"axis"}, softmax<Norm::log_softmax>},
      {"LpNormalization", 1, anything, {"axis", "p"}, lp_normalization},
      {"MeanVarianceNormalization", 9, anything, {"axes"}, mean_variance_normalization},
      {"RMSNormalization",
       23,
       floats,
       {"axis", "epsilon", "stash_type"},
       layer_normalization<Norm::rms>},
      {"Softmax", 1, floats, {"axis"}, softmax<Norm::softmax>},
  };
}

}  // namespace tensorbus::provider
