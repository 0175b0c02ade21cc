// The planner's entry points. None needs a GPU.
#pragma once

#include <string>
#include <vector>

#include "planner/plan.hpp"

namespace tensorbus::provider {

struct Partition {
  /// Indices of nodes. No path leaves a group and comes back, so each can run as one node.
  std::vector<std::vector<std::size_t>> groups;
  /// For each node, why it is in no group, or nothing.
  std::vector<std::string> reasons;
};

Partition partition(const Graph& graph);

/// For each input of a group, whether its values shape the plan. An earlier group has then computed
/// them from shapes.
std::vector<bool> steering_inputs(const Graph& graph);

/// All that a plan depends on, beside the graph and the precision.
struct Signature {
  struct Input {
    Dims shape;
    std::vector<std::byte> values;  // only of an input that steers the plan
    bool operator==(const Input&) const = default;
  };
  std::vector<Input> inputs;
  /// An output shares memory with an input, so inputs must be read before anything is written.
  bool overlapping = false;

  bool operator==(const Signature&) const = default;
};

/// Plans a graph of claimed nodes. Throws std::invalid_argument, naming the node, on wrong shapes.
Plan make_plan(const Graph& graph, const Signature& signature, DType precision);

}  // namespace tensorbus::provider
