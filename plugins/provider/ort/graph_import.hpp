#pragma once

#include <vector>

#include "ort/api.hpp"
#include "planner/graph.hpp"

namespace tensorbus::provider {

/// In topological order.
std::vector<const OrtNode*> nodes_of(const Api& api, const OrtGraph* graph);

/// The nodes alone, for partitioning. What a node's subgraphs read counts among its inputs.
Graph import_nodes(const Api& api, const OrtGraph* graph);

/// A group of claimed nodes with its constants. Inputs and outputs are in the order of `fused`.
Graph import_group(const Api& api, const OrtGraph* graph, const OrtNode* fused);

}  // namespace tensorbus::provider
