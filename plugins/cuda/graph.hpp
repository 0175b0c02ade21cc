#pragma once

#include <cuda.h>

// All of this needs the device's context to be current.

namespace tensorbus::cuda {

void begin_capture(CUstream stream);
CUgraphNode last_captured_node(CUstream stream);

/// It keeps the captured graph beside the executable one, whose nodes go by that graph's handles.
class Graph {
 public:
  /// Ends the capture.
  explicit Graph(CUstream stream);
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;
  ~Graph();

  void instantiate();
  CUgraphExec executable() const { return executable_; }

 private:
  CUgraph captured_ = nullptr;
  CUgraphExec executable_ = nullptr;
};

}  // namespace tensorbus::cuda
