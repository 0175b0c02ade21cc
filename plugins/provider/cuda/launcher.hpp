#pragma once

#include <vector>

#include "cuda/capture.hpp"
#include "cuda/task.hpp"

namespace tensorbus::provider::cuda {

/// In which ways a program's kernels overlap. None changes a bit of the answer.
struct Overlap {
  bool branches = false;  // in a graph, steps wait only for those that they depend on
  bool early = false;     // programmatic dependent launch
  bool prefetch = false;
};

/// Queues tasks over given scratch memory: kernel by kernel, or as a graph whose edges are pointed
/// at each run's memory.
class Launcher {
 public:
  Launcher(const std::vector<Task>& tasks, Overlap overlap, std::byte* arena, std::byte* workspace)
      : tasks_(tasks), overlap_(overlap), arena_(arena), workspace_(workspace) {}

  void launch(const Addresses& addresses, cudaStream_t stream) const;
  /// Into a stream that is being captured. Returns the last nodes of each task.
  std::vector<std::vector<cudaGraphNode_t>> record(const Addresses& addresses,
                                                   cudaStream_t stream) const;
  /// Returns whether it had to capture the graph first.
  bool replay(const Addresses& addresses, cudaStream_t stream);

 private:
  /// A node that reads an input or writes an output.
  struct Edge {
    const Task* task;
    cudaGraphNode_t node;
    Arguments arguments;
  };

  Arguments arguments_of(const Task& task, const Addresses& addresses) const;
  void capture_graph(const Addresses& addresses);

  const std::vector<Task>& tasks_;
  Overlap overlap_;
  std::byte* arena_;
  std::byte* workspace_;
  CapturedGraph graph_;
  std::vector<Edge> edges_;
};

}  // namespace tensorbus::provider::cuda
