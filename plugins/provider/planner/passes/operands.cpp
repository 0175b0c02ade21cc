// The layouts that plan.hpp promises to products and attention.
#include <algorithm>
#include <cmath>

#include "planner/host_math.hpp"
#include "planner/passes.hpp"
#include "planner/passes/rewriting.hpp"
#include "planner/views.hpp"

namespace tensorbus::provider {
namespace {

bool is_bias(const Step& step, std::size_t slot) {
  return slot == 2 && step.addends() != nullptr && step.addends()->bias;
}

Dims order_for(const Step& step, std::size_t slot) {
  const auto* work = std::get_if<Convolution>(&step.work);
  if (work == nullptr) return row_major(step.output.rank());
  const bool is_depthwise =
      work->groups == step.inputs[0].shape[1] && work->groups == step.output.shape[1];
  return slot == 1 && is_depthwise ? Dims{1, 2, 3, 0} : channels_last();
}

/// The distance between rows or pixels.
std::int64_t pitch_of(const Tensor& tensor, const Dims& order) {
  for (std::size_t i = order.size() - 1; i-- > 0;) {
    if (tensor.shape[order[i]] > 1) return tensor.strides[order[i]];
  }
  return tensor.shape[order.back()];
}

Dims pitched_strides(const Tensor& tensor, const Dims& order) {
  Dims wide = tensor.shape;
  wide[order.back()] = pitch_of(tensor, order);
  return dense_strides(wide, order);
}

bool is_aligned(const Step& step, const Tensor& tensor, std::size_t slot) {
  const Dims order = order_for(step, slot);
  if (tensor.byte_offset() % vector_alignment != 0) return false;
  if (tensor.is_dense(order)) return true;
  for (const std::int64_t axis : order) {
    const std::int64_t stride = tensor.strides[axis];
    const bool fits = axis == order.back()
                          ? stride == 1
                          : stride >= 0 && stride * size_of(tensor.dtype) % vector_alignment == 0;
    if (tensor.shape[axis] > 1 && !fits) return false;
  }
  const std::int64_t length = tensor.shape[order.back()];
  if (is<Convolution>(step))
    return slot != 1 && pitch_of(tensor, order) >= length &&
           tensor.has_strides(pitched_strides(tensor, order));
  const std::size_t rows = tensor.rank() - 2;
  const bool repeats = tensor.without_repeats().shape != tensor.shape;
  return (tensor.shape[rows] == 1 || tensor.strides[rows] >= length) &&
         (!repeats || slot < 2 || is<Attention>(step));
}

/// Brings a product with any number of batch axes to one.
void flatten_batch(Builder& builder, Step& step) {
  const auto& work = std::get<MatMul>(step.work);
  step.inputs[0] = builder.reshape(step.inputs[0], {work.batch, work.m, work.k});
  step.inputs[1] = builder.reshape(step.inputs[1], {work.batch, work.n, work.k});
  step.output = *view_as(step.output, {work.batch, work.m, work.n});
}

/// The name of the GELU that an epilogue computes, however it is spelled. Such an expression is
/// analytic, so it can be told by its values.
std::optional<Op> gelu_in(const Expression& epilogue, DType dtype) {
  using enum Op;
  constexpr std::array smooth{result, literal, add, multiply, divide, erf, tanh};
  const auto is_smooth = [&](const Term& term) { return std::ranges::count(smooth, term.op) > 0; };
  if (epilogue.size() < 6 || !std::ranges::all_of(epilogue, is_smooth)) return std::nullopt;
  const Op candidate = std::ranges::count(epilogue, erf, &Term::op) > 0 ? gelu : gelu_tanh;

  using Samples = std::array<float, 12>;
  Samples points{-40, -5, -2.7F, -1.6F, -0.9F, -0.3F, 0.2F, 0.7F, 1.3F, 2.2F, 4, 50};
  const auto sample = [&](const Expression& expression) {
    Samples values{};
    const Tensor all{-1, DType::float32, {std::ssize(points)}, {1}};
    evaluate(expression, std::array{HostView{reinterpret_cast<std::byte*>(points.data()), all}},
             {reinterpret_cast<std::byte*>(values.data()), all});
    return values;
  };
  // A narrow model's constants are rounded.
  const float tolerance =
      dtype == DType::float32 ? 2e-6F : (dtype == DType::float16 ? 3e-4F : 2e-3F);
  const bool agrees = std::ranges::equal(
      sample(epilogue), sample({{result, DType::float32}, {candidate, DType::float32}}),
      [&](float a, float b) { return std::abs(a - b) <= tolerance; });
  return agrees ? std::optional(candidate) : std::nullopt;
}

}  // namespace

bool is_arranged(const Builder& builder, const Step& step, std::size_t slot) {
  const bool is_output = slot == step.inputs.size();
  const Tensor& tensor = is_output ? step.output : step.inputs[slot];
  if (is<Attention>(step) && slot == 3 && !is_output) return true;
  const Place place = builder.place_of(tensor);
  if (place == Place::input || place == Place::output) {
    const auto* product = std::get_if<MatMul>(&step.work);
    return product != nullptr && product->is_thin() && (slot == 0 || is_output) &&
           held_as(tensor.dtype) == DType::float32 && tensor.is_dense(row_major(tensor.rank()));
  }
  if (!is_output && slot >= step.operand_count()) return true;
  // While the output is in the arena it has the product's type; then the second factor does.
  const bool is_in_arena = builder.place_of(step.output) == Place::arena;
  if (tensor.dtype != (is_in_arena ? step.output : step.inputs[1]).dtype) return false;
  if (!is_bias(step, slot)) return is_aligned(step, tensor, slot);
  const std::int64_t channels = order_for(step, slot).back();
  return tensor.byte_offset() % vector_alignment == 0 &&
         (tensor.shape[channels] == 1 || tensor.strides[channels] == 1);
}

bool is_arranged(const Builder& builder, const Step& step) {
  if (step.addends() == nullptr && !is<Attention>(step)) return true;
  for (std::size_t slot = 0; slot <= step.inputs.size(); ++slot) {
    if (!is_arranged(builder, step, slot)) return false;
  }
  return !is<Attention>(step) || step.epilogue.empty();
}

void arrange_operands(Builder& builder) {
  for (const auto at : builder.flow.positions()) {
    if (at->addends() == nullptr && !is<Attention>(*at)) continue;
    Step step = *at;
    builder.work_at(at, step.name);
    if (is<MatMul>(step)) flatten_batch(builder, step);
    for (std::size_t slot = 0; slot < step.inputs.size(); ++slot) {
      if (is_arranged(builder, step, slot)) continue;
      const Tensor whole = step.inputs[slot];
      const Dims order = order_for(step, slot);
      // A first try leaves out what repeats.
      Tensor least = whole.without_repeats();
      least.shape[order.back()] = whole.shape[order.back()];
      step.inputs[slot] =
          builder.arrange(least, step.output.dtype, order).broadcast_to(whole.shape);
      if (!is_arranged(builder, step, slot))
        step.inputs[slot] = builder.arrange(whole, step.output.dtype, order);
    }
    builder.flow.replace(at, std::move(step));
  }
}

void tidy_products(Builder& builder) {
  for (const auto at : builder.flow.positions()) {
    if (at->addends() == nullptr && !is<Attention>(*at)) continue;
    Step step = *at;
    const auto tidy = [&](Tensor& tensor, std::size_t slot) {
      const Dims order = order_for(step, slot);
      if (is<Convolution>(step)) tensor.strides = pitched_strides(tensor, order);
      std::int64_t span = 1;
      for (std::size_t i = order.size(); i-- > 0 && !is<Convolution>(step);) {
        if (tensor.shape[i] == 1) tensor.strides[i] = span;
        span = std::max(span, tensor.shape[i] * tensor.strides[i]);
      }
    };
    for (std::size_t slot = 0; slot < step.operand_count(); ++slot) {
      if (is_bias(step, slot)) {
        std::ranges::fill(step.inputs[slot].strides, 0);
        step.inputs[slot].strides[order_for(step, slot).back()] = 1;
      } else if (slot < 3 || !is<Attention>(step)) {
        tidy(step.inputs[slot], slot);
      }
    }
    tidy(step.output, step.inputs.size());
    if (const std::optional<Op> gelu = gelu_in(step.epilogue, step.inputs[1].dtype))
      set_epilogue(step, apply(*gelu, Formula::result(DType::float32)));
    builder.flow.replace(at, std::move(step));
  }
}

}  // namespace tensorbus::provider
