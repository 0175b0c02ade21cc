#include "planner/planner.hpp"

#include <stdexcept>

#include "planner/operators.hpp"
#include "planner/passes.hpp"
#include "tensor/text.hpp"

namespace tensorbus::provider {
namespace {

Tensor bind_input(Builder& builder, DType dtype, const Signature& signature, std::size_t index) {
  const auto& [shape, integers] = signature.inputs.at(index);
  if (is_integer(dtype)) return builder.integers(dtype, shape, integers);
  const Dims order = row_major(shape.size());
  Tensor bound = builder.allocate(dtype, shape, order, Place::input, index);
  if (!signature.overlapping) return bound;
  return builder.add({.work = Elementwise{},
                      .inputs = {bound},
                      .output = builder.allocate(dtype, shape, order),
                      .pinned = true});
}

void bind_output(Builder& builder, DType dtype, Tensor result, std::size_t index) {
  builder.plan().output_shapes.push_back(result.shape);
  if (is_integer(dtype)) {
    // Kernels compute in float32, which holds every byte exactly but not every integer.
    const Tensor dense = builder.arrange(result, dtype, row_major(result.rank()));
    result = {dense.buffer, DType::uint8, {dense.count() * static_cast<int>(size_of(dtype))}, {1}};
    dtype = DType::uint8;
  }
  builder.copy(result, builder.allocate(dtype, result.shape, row_major(result.rank()),
                                        Place::output, index));
}

/// Runs `action` for the part of the model that `name` describes.
template <class Action>
void for_part(Builder& builder, const std::string& name, Action action) {
  builder.name_steps(name);
  try {
    action();
  } catch (const std::invalid_argument& error) {
    detail::fail<std::invalid_argument>(name, ": ", error.what());
  }
}

}  // namespace

Plan make_plan(const Graph& graph, const Signature& signature, DType precision) {
  Plan plan;
  Builder builder(plan, precision);
  std::vector<Tensor> tensors(graph.values.size());
  for (std::size_t i = 0; i < graph.values.size(); ++i) {
    if (graph.values[i].constant) tensors[i] = builder.constant(graph.values[i].constant);
  }
  for (std::size_t i = 0; i < graph.inputs.size(); ++i) {
    const Value& value = graph.values[graph.inputs[i]];
    if (value.constant) continue;
    for_part(builder, "input " + detail::quote(value.name),
             [&] { tensors[graph.inputs[i]] = bind_input(builder, value.dtype, signature, i); });
  }
  for (const Node& node : graph.nodes) {
    const DType declared = graph.values[node.outputs[0]].dtype;
    Lowering lowering{builder, node, {}, declared, builder.storage_for(declared)};
    for (const int input : node.inputs)
      lowering.inputs.push_back(input == absent ? Tensor{} : tensors[input]);
    for_part(builder, graph.describe(node),
             [&] { tensors[node.outputs[0]] = find_operator(node)->lower(lowering); });
  }
  for (std::size_t i = 0; i < graph.outputs.size(); ++i) {
    const Value& value = graph.values[graph.outputs[i]];
    for_part(builder, "output " + detail::quote(value.name),
             [&] { bind_output(builder, value.dtype, tensors[graph.outputs[i]], i); });
  }
  fuse_steps(builder);
  place_in_arena(plan);
  return plan;
}

}  // namespace tensorbus::provider
