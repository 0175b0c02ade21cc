#include <algorithm>
#include <optional>
#include <ranges>
#include <utility>

#include "planner/passes.hpp"

namespace tensorbus::provider {
namespace {

void drop_unread_steps(Plan& plan) {
  std::vector<bool> read(plan.buffers.size());
  const auto is_dead = [&](const Step& step) {
    return !read[step.output.buffer] && plan.buffers[step.output.buffer].place != Place::output;
  };
  for (const Step& step : std::views::reverse(plan.steps)) {
    if (is_dead(step)) continue;
    for (const Tensor& input : step.inputs) read[input.buffer] = true;
  }
  std::erase_if(plan.steps, is_dead);
}

/// A merge takes a step and the elementwise `reader` whose input `slot` is that step's output. It
/// changes the step to do the work of both, or leaves it alone and returns false.
using Merge = bool (*)(Builder&, Step&, const Step& reader, std::size_t slot);

/// The merged step takes the reader's place, where all of its inputs are ready.
void merge_steps(Builder& builder, Merge merge) {
  Plan& plan = builder.plan();
  std::vector<int> uses(plan.buffers.size());
  for (const Step& step : plan.steps) {
    ++uses[step.output.buffer];
    for (const Tensor& input : step.inputs) ++uses[input.buffer];
  }
  std::vector<std::optional<Step>> steps(plan.steps.begin(), plan.steps.end());
  std::vector<std::optional<Step>*> writers(plan.buffers.size());
  for (std::optional<Step>& reader : steps) {
    const bool is_elementwise = std::holds_alternative<Elementwise>(reader->work);
    for (std::size_t slot = 0;
         is_elementwise && slot < std::min<std::size_t>(reader->inputs.size(), 2); ++slot) {
      const Tensor& input = reader->inputs[slot];
      std::optional<Step>* writer = writers[input.buffer];
      const bool one_writer_one_reader = writer != nullptr && uses[input.buffer] == 2;
      if (!one_writer_one_reader || (*writer)->pinned || !(*writer)->output.is_same_view(input))
        continue;
      if (!merge(builder, **writer, *reader, slot)) continue;
      (*writer)->output = reader->output;
      reader = std::exchange(*writer, std::nullopt);
      break;
    }
    writers[reader->output.buffer] = &reader;
  }
  plan.steps.clear();
  for (std::optional<Step>& step : steps) {
    if (step) plan.steps.push_back(std::move(*step));
  }
}

std::size_t channel_axis(const Step& product) {
  return std::holds_alternative<Convolution>(product.work) ? 1 : product.output.rank() - 1;
}

/// One element for each channel, if `operand` is a constant that varies along nothing else.
std::optional<Tensor> per_channel(const Builder& builder, const Step& product, Tensor operand) {
  if (!builder.is_constant(operand)) return std::nullopt;
  for (std::size_t axis = 0; axis < operand.rank(); ++axis) {
    if (axis == channel_axis(product)) continue;
    if (operand.shape[axis] != 1 && operand.strides[axis] != 0) return std::nullopt;
    operand.shape[axis] = 1;
  }
  return operand;
}

bool absorb_scale(Builder& builder, Step& product, const Tensor& scale) {
  const Tensor& filters = product.inputs[1];
  if (!std::holds_alternative<Convolution>(product.work) || product.epilogue()->residual ||
      !builder.is_constant(filters) || builder.plan().buffers[filters.buffer].packing.scale) {
    return false;
  }
  // Constant filters were packed for this step alone, so their packing may change.
  auto factors = builder.contents(builder.arrange(scale, DType::float32, row_major(scale.rank())));
  builder.plan().buffers[filters.buffer].packing.scale = std::move(factors);
  if (product.epilogue()->bias) {
    product.inputs[2] =
        builder.elementwise({Op::multiply}, {product.inputs[2], scale}, DType::float32);
  }
  return true;
}

bool merge_into_epilogue(Builder& builder, Step& product, const Step& reader, std::size_t slot) {
  Epilogue* epilogue = product.epilogue();
  const std::vector<Link>& chain = std::get<Elementwise>(reader.work).chain;
  if (epilogue == nullptr || epilogue->relu || chain.size() != 1 ||
      !reader.output.is_laid_out_like(product.output)) {
    return false;
  }
  const Op op = chain[0].op;
  if (op == Op::relu) return epilogue->relu = true;
  if (op != Op::add && op != Op::multiply) return false;

  const Tensor& operand = reader.inputs[1 - slot];
  const std::optional<Tensor> channels = per_channel(builder, product, operand);
  if (op == Op::multiply) return channels && absorb_scale(builder, product, *channels);
  if (channels && epilogue->bias) {
    product.inputs[2] =
        builder.elementwise({Op::add}, {product.inputs[2], *channels}, DType::float32);
    return true;
  }
  if (channels) {
    product.inputs.insert(product.inputs.begin() + 2, *channels);
    return epilogue->bias = true;
  }
  if (epilogue->residual || builder.place_of(operand) != Place::arena ||
      !operand.is_laid_out_like(product.output)) {
    return false;
  }
  product.inputs.push_back(operand);
  return epilogue->residual = true;
}

/// Biases stay unrounded while they gather scales and shifts.
void pack_biases(Builder& builder) {
  for (Step& step : builder.plan().steps) {
    if (step.epilogue() == nullptr || !step.epilogue()->bias) continue;
    Tensor& bias = step.inputs[2];
    bias = builder.arrange(bias, step.output.dtype, row_major(bias.rank()))
               .broadcast_to(step.output.shape);
  }
}

bool merge_into_kernel(Builder&, Step& step, const Step& reader, std::size_t slot) {
  std::vector<Link> links = std::get<Elementwise>(reader.work).chain;
  auto* elementwise = std::get_if<Elementwise>(&step.work);
  if (elementwise == nullptr) return step.epilogue() == nullptr && links.empty();
  if (elementwise->chain.size() + links.size() > max_chain) return false;
  if (slot == 1) {
    if (!links[0].has_operand()) return false;
    links[0].swapped = !links[0].swapped;
  }
  elementwise->chain.insert(elementwise->chain.end(), links.begin(), links.end());
  for (std::size_t i = 0; i < reader.inputs.size(); ++i) {
    if (i != slot) step.inputs.push_back(reader.inputs[i]);
  }
  return true;
}

}  // namespace

void fuse_steps(Builder& builder) {
  drop_unread_steps(builder.plan());
  merge_steps(builder, merge_into_epilogue);
  pack_biases(builder);
  merge_steps(builder, merge_into_kernel);
}

}  // namespace tensorbus::provider
