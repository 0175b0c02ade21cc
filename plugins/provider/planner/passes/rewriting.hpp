// What the passes share: questions about steps, and changes that keep their meaning.
#pragma once

#include <functional>
#include <optional>
#include <span>

#include "planner/builder.hpp"

namespace tensorbus::provider {

using Position = Flow::Position;

/// Whether the view names each element of an arena buffer once, with positive strides.
bool covers(const Builder& builder, const Tensor& view);
/// The one step that writes all of the view's buffer, unless it is pinned.
std::optional<Position> writer_of(const Builder& builder, const Tensor& view);

template <class Work>
bool is(const Step& step) {
  return std::holds_alternative<Work>(step.work);
}
bool is_copy(const Step& step);
bool fetches(const Step& step, std::size_t slot);
/// Within the limits on inputs and on the length of expressions.
bool is_small_enough(const Step& step);
/// Whether a product's or an attention's tensor in `slot` may lie as it does. The slot after the
/// inputs is the output.
bool is_arranged(const Builder& builder, const Step& step, std::size_t slot);
bool is_arranged(const Builder& builder, const Step& step);

std::vector<Formula> formulas_of(std::span<const Tensor> tensors);
/// What the step stores.
Formula value_of(const Step& step);
/// What an elementwise step stores at the elements that `view` names, if strides can say that.
std::optional<Formula> value_at(const Step& writer, const Tensor& view);
/// For a leaf that an elementwise step wrote, that step's formula. Else the formula itself.
Formula expanded(const Builder& builder, const Formula& formula);
void set_epilogue(Step& step, const Formula& epilogue);

/// Splits the step's axes where its `view` crosses from one axis of `layout` into the next, so
/// that `compose` may succeed. Returns whether it split any.
bool split_to_fit(Step& step, Tensor view, const Tensor& layout);
/// Changes the steps that use the buffer which `layout` covers, but for `except`, to use `target`.
/// If one cannot, or `accept` refuses one, it changes none and returns false.
bool relocate(Builder& builder, const Tensor& layout, const Tensor& target, Position except,
              const std::function<bool(const Step&)>& accept);

/// Gets a step, and an elementwise `reader` of all of its output, brought to the same shape. It
/// changes the step to do the work of both, or returns false.
using Merge = std::function<bool(Step& step, const Step& reader)>;
/// Tries `merge` wherever one elementwise step alone reads another step.
void merge_readers(Builder& builder, const Merge& merge);

}  // namespace tensorbus::provider
