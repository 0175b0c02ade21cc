#include <algorithm>

#include "planner/operators.hpp"
#include "planner/planner.hpp"

namespace tensorbus::provider {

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
    for (const int output : node.outputs) {
      if (output == absent) continue;
      known[output] = claimed && is_integer(graph.values[output].dtype);
      ready[output] = group;
      ready_after_detour[output] = claimed ? group + 1 : group;
    }
    if (!claimed) continue;
    if (group == result.groups.size()) result.groups.emplace_back();
    result.groups[group].push_back(index);
  }
  return result;
}

}  // namespace tensorbus::provider
