#include <algorithm>
#include <ranges>

#include "planner/passes.hpp"
#include "planner/passes/rewriting.hpp"

namespace tensorbus::provider {
namespace {

void drop_unread_steps(Builder& builder) {
  const std::vector<Position> positions = builder.flow.positions();
  for (const auto at : std::views::reverse(positions)) {
    if (builder.place_of(at->output) == Place::arena &&
        builder.flow.readers(at->output.buffer).empty())
      builder.flow.erase(at);
  }
}

void rename(Flow& flow, int from, int to) {
  for (const auto reader : flow.readers(from)) {
    Step step = *reader;
    for (Tensor& input : step.inputs) {
      if (input.buffer == from) input.buffer = to;
    }
    // An elementwise step names each view once, or it could not be merged.
    if (is<Elementwise>(step))
      set_epilogue(step, Formula::of(step.epilogue, formulas_of(step.inputs)));
    flow.replace(reader, std::move(step));
  }
}

}  // namespace

void drop_redundant_steps(Builder& builder) {
  drop_unread_steps(builder);
  std::unordered_multimap<std::size_t, Position> earlier;
  for (const auto at : builder.flow.positions()) {
    if (!writer_of(builder, at->output)) continue;
    std::size_t hash = at->work.index();
    for (const Tensor& input : at->inputs) hash = (hash * 31 + input.buffer) * 31 + input.offset;
    const auto [first, last] = earlier.equal_range(hash);
    const auto twin = std::find_if(first, last, [&](const auto& entry) {
      return std::ranges::equal(entry.second->inputs, at->inputs, {}, &Tensor::buffer,
                                &Tensor::buffer) &&
             key_of(*entry.second) == key_of(*at);
    });
    if (twin == last) {
      earlier.emplace(hash, at);
    } else {
      rename(builder.flow, at->output.buffer, twin->second->output.buffer);
      builder.flow.erase(at);
    }
  }
}

}  // namespace tensorbus::provider
