#include "planner/passes/rewriting.hpp"

#include <algorithm>

#include "planner/views.hpp"

namespace tensorbus::provider {
namespace {

constexpr std::size_t max_terms = 160;

std::vector<Tensor*> tensors_of(Step& step) {
  std::vector<Tensor*> tensors{&step.output};
  for (Tensor& input : step.inputs) tensors.push_back(&input);
  return tensors;
}

void split_axis(Step& step, std::size_t axis, std::int64_t inner) {
  for (Tensor* tensor : tensors_of(step))
    *tensor = tensor->split(axis, tensor->shape[axis] == 1 ? 1 : inner);
  auto* normalize = std::get_if<Normalize>(&step.work);
  if (normalize == nullptr) return;
  Dims axes;
  for (const std::size_t old : normalize->axes) {
    if (old <= axis) axes.push_back(static_cast<std::int64_t>(old));
    if (old >= axis) axes.push_back(static_cast<std::int64_t>(old) + 1);
  }
  normalize->axes = axes;
}

std::optional<Step> moved(Step step, const Tensor& layout, const Tensor& target) {
  for (std::size_t slot = 0; slot < step.inputs.size(); ++slot) {
    if (step.inputs[slot].buffer == layout.buffer && fetches(step, slot)) return std::nullopt;
  }
  for (Tensor* tensor : tensors_of(step)) {
    if (tensor->buffer != layout.buffer) continue;
    std::optional<Tensor> view = compose(*tensor, layout, target);
    if (!view && split_to_fit(step, *tensor, layout)) view = compose(*tensor, layout, target);
    if (!view) return std::nullopt;
    *tensor = *view;
  }
  for (Expression* expression : {&step.epilogue, step.source()}) {
    for (Term& term : expression != nullptr ? std::span(*expression) : std::span<Term>{}) {
      if (term.op == Op::input) term.type = step.inputs[term.integer].dtype;
    }
  }
  return step;
}

/// The reader with the shape of the step's output, which it must read whole and in one way.
std::optional<Step> in_shape_of(const Builder& builder, Step& step, Step reader) {
  std::optional<Tensor> read;
  for (std::size_t slot = 0; slot < reader.inputs.size(); ++slot) {
    if (reader.inputs[slot].buffer != step.output.buffer) continue;
    if (read || fetches(reader, slot)) return std::nullopt;
    read = reader.inputs[slot];
  }
  if (!covers(builder, *read)) return std::nullopt;
  const auto composes = [&](const Tensor* tensor) {
    return compose(step.output, *read, *tensor).has_value();
  };
  const std::vector<Tensor*> tensors = tensors_of(reader);
  if (!std::ranges::all_of(tensors, composes) &&
      !(split_to_fit(step, step.output, *read) && std::ranges::all_of(tensors, composes))) {
    return std::nullopt;
  }
  for (Tensor* tensor : tensors) *tensor = *compose(step.output, *read, *tensor);
  return reader;
}

}  // namespace

bool covers(const Builder& builder, const Tensor& view) {
  const Buffer& buffer = builder.buffer_of(view);
  return buffer.place == Place::arena && !buffer.padded && view.offset == 0 &&
         view.count() * size_of(view.dtype) == buffer.bytes && view.is_dense(view.order());
}

std::optional<Position> writer_of(const Builder& builder, const Tensor& view) {
  const std::vector<Position> writers = builder.flow.writers(view.buffer);
  if (writers.size() != 1 || writers[0]->pinned || !covers(builder, writers[0]->output))
    return std::nullopt;
  return writers[0];
}

bool is_copy(const Step& step) {
  if (!is<Elementwise>(step) || step.epilogue.size() != 1 || step.inputs.empty()) return false;
  const DType from = step.inputs[0].dtype;
  return from == step.output.dtype ||
         (is_float(from) && held_as(from) == held_as(step.output.dtype));
}

bool fetches(const Step& step, std::size_t slot) {
  const Expression* reading = slot < step.operand_count() ? step.source() : &step.epilogue;
  return reading != nullptr && std::ranges::any_of(*reading, [&](const Term& term) {
           return term.op == Op::fetch && static_cast<std::size_t>(term.integer) == slot;
         });
}

bool is_small_enough(const Step& step) {
  return step.inputs.size() <= max_inputs &&
         step.epilogue.size() + (step.source() != nullptr ? step.source()->size() : 0) <= max_terms;
}

std::vector<Formula> formulas_of(std::span<const Tensor> tensors) {
  return {tensors.begin(), tensors.end()};
}

Formula value_of(const Step& step) {
  return Formula::of(step.epilogue, formulas_of(step.inputs), Formula::result(step.result_type()))
      .kept_in(step.output.dtype);
}

std::optional<Formula> value_at(const Step& writer, const Tensor& view) {
  std::vector<Formula> inputs;
  for (const Tensor& input : writer.inputs) {
    std::optional<Tensor> seen = compose(view, writer.output, input);
    if (!seen) return std::nullopt;
    inputs.emplace_back(std::move(*seen));
  }
  return Formula::of(writer.epilogue, inputs).kept_in(writer.output.dtype);
}

Formula expanded(const Builder& builder, const Formula& formula) {
  if (formula.op() != Op::input) return formula;
  const std::optional<Position> writer = writer_of(builder, formula.tensor());
  if (!writer || !is<Elementwise>(**writer)) return formula;
  return value_at(**writer, formula.tensor()).value_or(formula);
}

void set_epilogue(Step& step, const Formula& epilogue) {
  step.inputs.resize(step.operand_count());
  step.epilogue = epilogue.op() == Op::result ? Expression{} : epilogue.flatten(step.inputs);
}

bool split_to_fit(Step& step, Tensor view, const Tensor& layout) {
  if (!is<Elementwise>(step) && step.source() == nullptr) return false;
  const std::size_t rank = view.rank();
  for (const std::int64_t boundary : layout.strides) {
    for (std::size_t axis = 0; axis < view.rank() && view.rank() < max_rank; ++axis) {
      const std::int64_t stride = std::abs(view.strides[axis]);
      if (stride == 0 || boundary <= stride || boundary % stride != 0) continue;
      const std::int64_t inner = boundary / stride;
      if (view.shape[axis] <= inner || view.shape[axis] % inner != 0) continue;
      split_axis(step, axis, inner);
      view = view.split(axis, inner);
    }
  }
  return view.rank() > rank;
}

bool relocate(Builder& builder, const Tensor& layout, const Tensor& target, Position except,
              const std::function<bool(const Step&)>& accept) {
  std::vector<std::pair<Position, Step>> changes;
  for (const auto& users :
       {builder.flow.writers(layout.buffer), builder.flow.readers(layout.buffer)}) {
    for (const auto user : users) {
      if (user == except) continue;
      std::optional<Step> step = moved(*user, layout, target);
      if (!step || user->pinned || !accept(*step)) return false;
      changes.emplace_back(user, std::move(*step));
    }
  }
  for (auto& [user, step] : changes) builder.flow.replace(user, std::move(step));
  return true;
}

void merge_readers(Builder& builder, const Merge& merge) {
  Flow& flow = builder.flow;
  // The longest path takes the reader, so that shorter ones can run beside it.
  std::unordered_map<int, int> depths;
  for (const auto at : flow.positions()) {
    std::vector<Tensor> inputs = at->inputs;
    std::ranges::stable_sort(inputs, std::greater{},
                             [&](const Tensor& x) { return depths[x.buffer]; });
    int& depth = depths[at->output.buffer];
    depth = std::max(depth, depths[inputs.at(0).buffer] + 1);
    if (!is<Elementwise>(*at) || at->pinned) continue;
    for (const Tensor& input : inputs) {
      const std::optional<Position> writer = writer_of(builder, input);
      if (!writer || flow.readers(input.buffer).size() != 1) continue;
      Step step = **writer;
      const std::optional<Step> reader = in_shape_of(builder, step, *at);
      // The merged step takes the reader's place, where all of its inputs are ready.
      builder.work_at(at, step.name);
      if (!reader || !merge(step, *reader)) continue;
      flow.replace(at, std::move(step));
      flow.erase(*writer);
      --depth;
      break;
    }
  }
}

}  // namespace tensorbus::provider
