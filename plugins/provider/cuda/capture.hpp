#pragma once

#include <cstdint>
#include <functional>
#include <shared_mutex>
#include <vector>

#include "cuda/handles.hpp"

namespace tensorbus::provider::cuda {

/// A wait for the whole device breaks every capture in the process. Ours hold this shared, and
/// whatever waits so holds it alone.
std::shared_mutex& capture_gate();

struct CapturedGraph {
  OwnedGraph graph;  // keeps the handles of its nodes valid
  OwnedGraphExec executable;
};

/// Captures what `queue` puts on a private stream. It may be called more than once.
CapturedGraph capture(const std::function<void(cudaStream_t)>& queue);

struct CaptureState {
  std::uint64_t id = 0;  // 0 if the stream is not being captured
  cudaGraph_t graph = nullptr;
  std::vector<cudaGraphNode_t> last_nodes;  // which the next node will wait for
};

CaptureState capture_state(cudaStream_t stream);
/// Makes the next node that is captured wait for these, and for no others.
void continue_capture_from(std::vector<cudaGraphNode_t> nodes, cudaStream_t stream);

}  // namespace tensorbus::provider::cuda
