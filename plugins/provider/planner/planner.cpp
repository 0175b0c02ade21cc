#include "planner/planner.hpp"

#include <stdexcept>

#include "planner/operators.hpp"
#include "planner/passes.hpp"
#include "tensor/text.hpp"

namespace tensorbus::provider {
namespace {

Tensor bind_input(Builder& builder, DType dtype, const Signature& signature, std::size_t index) {
  const auto& [shape, values] = signature.inputs.at(index);
  if (!values.empty() || count_of(shape) == 0)
    return builder.constant(Constant::known_by_its_bytes(dtype, shape, values));
  Tensor bound = builder.allocate(dtype, shape, {}, Place::input, index);
  if (!signature.overlapping) return bound;
  Step copy = Builder::copy(bound, builder.allocate(dtype, shape));
  copy.pinned = true;
  return builder.add(std::move(copy));
}

void bind_output(Builder& builder, DType dtype, const Tensor& result, std::size_t index) {
  builder.plan.output_shapes.push_back(result.shape);
  builder.emit(
      Builder::copy(result, builder.allocate(dtype, result.shape, {}, Place::output, index)));
}

void lower(Builder& builder, const Graph& graph, const Node& node, std::vector<Tensor>& tensors) {
  const int typed = node.has_output(0) ? node.outputs[0] : node.inputs[0];
  Lowering lowering{builder, node, {}, graph.values[typed].dtype};
  for (const int input : node.inputs)
    lowering.inputs.push_back(input == absent ? Tensor{} : tensors[input]);
  const Tensor first = find_operator(node)->lower(lowering);
  for (std::size_t i = 0; i < node.outputs.size(); ++i) {
    if (!node.has_output(i)) continue;
    const Tensor& result = i == 0 ? first : lowering.more.at(i - 1);
    count_of(result.shape);
    // Only floats may be kept in another type than the model's.
    const DType declared = graph.values[node.outputs[i]].dtype;
    const bool fits = result.dtype == declared ||
                      (is_float(declared) && held_as(result.dtype) == held_as(declared));
    tensors[node.outputs[i]] = fits ? result : builder.store(result, declared);
  }
}

void fuse(Builder& builder) {
  for (const auto pass :
       {drop_redundant_steps, recognise_norms, drop_redundant_steps, absorb_addends,
        merge_sibling_products, inline_elementwise_steps, recognise_attention, arrange_operands,
        drop_redundant_steps, inline_elementwise_steps, merge_epilogues, drop_copies,
        inline_cheap_steps, merge_epilogues, drop_copies, tidy_products}) {
    pass(builder);
  }
}

/// Runs `action` for the part of the model that `name` describes.
template <class Action>
void for_part(Builder& builder, const std::string& name, Action action) {
  builder.work_at(builder.flow.end(), name);
  try {
    action();
  } catch (const std::invalid_argument& error) {
    detail::fail<std::invalid_argument>(name, ": ", error.what());
  }
}

}  // namespace

Plan make_plan(const Graph& graph, const Signature& signature, DType precision) {
  Builder builder(precision);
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
    for_part(builder, graph.describe(node), [&] { lower(builder, graph, node, tensors); });
  }
  for (std::size_t i = 0; i < graph.outputs.size(); ++i) {
    const Value& value = graph.values[graph.outputs[i]];
    for_part(builder, "output " + detail::quote(value.name),
             [&] { bind_output(builder, value.dtype, tensors[graph.outputs[i]], i); });
  }
  fuse(builder);
  Plan plan = std::move(builder.plan);
  plan.steps.assign(builder.flow.begin(), builder.flow.end());
  schedule(plan);
  return plan;
}

}  // namespace tensorbus::provider
