#include <algorithm>
#include <ranges>

#include "planner/operators.hpp"
#include "planner/planner.hpp"

namespace tensorbus::provider {
namespace {

/// Of a claimed node: the inputs whose elements matter.
std::vector<int> inputs_read_by(const Node& node) {
  std::vector<int> inputs = node.inputs;
  if (const int unread = find_operator(node)->traits.unread; unread != absent)
    inputs.at(unread) = absent;
  std::erase(inputs, absent);
  return inputs;
}

}  // namespace

Partition partition(const Graph& graph) {
  std::vector<bool> known;
  known.reserve(graph.values.size());
  for (const Value& value : graph.values) known.push_back(value.is_constant);
  // For each value: the first group that may read it, and the first that may read what another
  // provider makes of it.
  std::vector<std::size_t> ready(graph.values.size());
  std::vector<std::size_t> ready_after_detour(graph.values.size());

  Partition result;
  for (std::size_t index = 0; index < graph.nodes.size(); ++index) {
    const Node& node = graph.nodes[index];
    const bool claimed = result.reasons.emplace_back(reason_to_decline(graph, node, known)).empty();
    std::size_t group = 0;
    for (const int input : node.inputs) {
      if (input != absent) group = std::max(group, (claimed ? ready : ready_after_detour)[input]);
    }
    const bool folds = claimed && std::ranges::all_of(inputs_read_by(node),
                                                      [&](int input) { return known[input]; });
    for (const int output : node.outputs) {
      if (output == absent) continue;
      known[output] = folds;
      ready[output] = group;
      ready_after_detour[output] = claimed ? group + 1 : group;
    }
    if (!claimed) continue;
    if (group == result.groups.size()) result.groups.emplace_back();
    result.groups[group].push_back(index);
  }
  return result;
}

std::vector<bool> steering_inputs(const Graph& graph) {
  std::vector<bool> needed(graph.values.size());
  for (const Node& node : std::views::reverse(graph.nodes)) {
    for (const std::size_t i : find_operator(node)->traits.known) {
      if (node.has_input(i)) needed[node.inputs[i]] = true;
    }
    const auto is_needed = [&](int output) { return output != absent && needed[output]; };
    if (std::ranges::none_of(node.outputs, is_needed)) continue;
    for (const int input : inputs_read_by(node)) needed[input] = true;
  }
  std::vector<bool> steering;
  steering.reserve(graph.inputs.size());
  for (const int input : graph.inputs)
    steering.push_back(needed[input] && !graph.values[input].constant);
  return steering;
}

}  // namespace tensorbus::provider
