#include <algorithm>
#include <ranges>

#include "planner/passes.hpp"
#include "planner/passes/rewriting.hpp"

namespace tensorbus::provider {
namespace {

/// The reader with the writer's formula in place of each view of its output.
std::optional<Step> inlined(Step reader, const Step& writer) {
  if (reader.pinned || (!is<Elementwise>(reader) && reader.source() == nullptr))
    return std::nullopt;
  const auto is_written = [&](std::size_t slot) {
    return reader.inputs[slot].buffer == writer.output.buffer;
  };
  for (std::size_t slot = 0; slot < reader.inputs.size(); ++slot) {
    if (!is_written(slot)) continue;
    if (fetches(reader, slot)) return std::nullopt;
    if (!value_at(writer, reader.inputs[slot]))
      split_to_fit(reader, reader.inputs[slot], writer.output);
  }
  std::vector<Formula> inputs = formulas_of(reader.inputs);
  for (std::size_t slot = 0; slot < inputs.size(); ++slot) {
    if (!is_written(slot)) continue;
    const std::optional<Formula> value = value_at(writer, reader.inputs[slot]);
    if (!value) return std::nullopt;
    inputs[slot] = *value;
  }
  const Formula epilogue =
      Formula::of(reader.epilogue, inputs, Formula::result(reader.result_type()));
  if (Expression* source = reader.source()) {
    reader.inputs.clear();
    *source = Formula::of(*source, inputs).flatten(reader.inputs);
  }
  set_epilogue(reader, epilogue);
  if (is<Elementwise>(reader) && reader.name.starts_with("output")) reader.name = writer.name;
  return is_small_enough(reader) ? std::optional(std::move(reader)) : std::nullopt;
}

/// Into all of its readers, or none.
void inline_step(Flow& flow, Position at) {
  std::vector<std::pair<Position, Step>> changes;
  for (const auto reader : flow.readers(at->output.buffer)) {
    std::optional<Step> step = inlined(*reader, *at);
    if (!step) return;
    changes.emplace_back(reader, std::move(*step));
  }
  for (auto& [reader, step] : changes) flow.replace(reader, std::move(step));
  flow.erase(at);
}

std::int64_t elements_read(const Flow& flow, int buffer) {
  std::int64_t count = 0;
  for (const auto reader : flow.readers(buffer)) {
    for (const Tensor& input : reader->inputs) count += input.buffer == buffer ? input.count() : 0;
  }
  return count;
}

/// Two kernels may round one formula differently, which a comparison of their results would show.
bool compares_floats(Position at) {
  const auto compares = [](const Expression& expression) {
    return std::ranges::any_of(expression, [&](const Term& term) {
      return term.type == DType::boolean && operand_count(term.op) == 2 &&
             is_float(expression[term.operands[0]].type) &&
             expression[term.operands[1]].op != Op::literal;
    });
  };
  return compares(at->epilogue) || (at->source() != nullptr && compares(*at->source()));
}

bool is_cheap_to_repeat(const Builder& builder, const Step& step) {
  const std::vector<Position> readers = builder.flow.readers(step.output.buffer);
  const auto is_large = [](const Tensor& x) { return x.without_repeats().shape == x.shape; };
  const auto is_slow = [](const Term& term) { return term.op == Op::fetch || term.op >= Op::fmod; };
  return step.epilogue.size() <= 12 && std::ranges::count_if(step.epilogue, is_slow) <= 1 &&
         std::ranges::count_if(step.inputs, is_large) <= 2 && readers.size() <= 3 &&
         std::ranges::none_of(readers, compares_floats);
}

}  // namespace

void inline_elementwise_steps(Builder& builder) {
  // From the end, so that both sides of a diamond have gone before its top is tried.
  const std::vector<Position> positions = builder.flow.positions();
  for (const auto at : std::views::reverse(positions)) {
    if (is<Elementwise>(*at) && writer_of(builder, at->output) &&
        elements_read(builder.flow, at->output.buffer) <= at->output.count()) {
      inline_step(builder.flow, at);
    }
  }
}

void inline_cheap_steps(Builder& builder) {
  for (const auto at : builder.flow.positions()) {
    if (is<Elementwise>(*at) && writer_of(builder, at->output) && is_cheap_to_repeat(builder, *at))
      inline_step(builder.flow, at);
  }
}

void merge_epilogues(Builder& builder) {
  merge_readers(builder, [&](Step& step, const Step& reader) {
    std::vector<Formula> inputs = formulas_of(reader.inputs);
    for (Formula& input : inputs) {
      if (input.tensor().buffer == step.output.buffer) input = value_of(step);
    }
    set_epilogue(step, Formula::of(reader.epilogue, inputs));
    step.output = reader.output;
    return is_small_enough(step) && is_arranged(builder, step);
  });
}

}  // namespace tensorbus::provider
