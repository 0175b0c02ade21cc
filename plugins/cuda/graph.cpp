#include "graph.hpp"

#include <stdexcept>

#include "driver.hpp"

namespace tensorbus::cuda {

void begin_capture(CUstream stream) {
  // Relaxed, so that this thread and others may go on allocating and querying.
  check(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_RELAXED), "cuStreamBeginCapture");
}

CUgraphNode last_captured_node(CUstream stream) {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  cuuint64_t id = 0;
  CUgraph graph = nullptr;
  const CUgraphNode* nodes = nullptr;
  std::size_t count = 0;
#if CUDA_VERSION >= 13000
  const CUgraphEdgeData* edges = nullptr;
  const CUresult result =
      cuStreamGetCaptureInfo(stream, &status, &id, &graph, &nodes, &edges, &count);
#else
  const CUresult result = cuStreamGetCaptureInfo(stream, &status, &id, &graph, &nodes, &count);
#endif
  check(result, "cuStreamGetCaptureInfo");
  if (status != CU_STREAM_CAPTURE_STATUS_ACTIVE || count != 1) {
    throw std::runtime_error("the capture has been broken off");
  }
  return nodes[0];
}

Graph::Graph(CUstream stream) {
  check(cuStreamEndCapture(stream, &captured_), "cuStreamEndCapture");
}

Graph::~Graph() {
  if (executable_) cuGraphExecDestroy(executable_);
  cuGraphDestroy(captured_);
}

void Graph::instantiate() {
  check(cuGraphInstantiateWithFlags(&executable_, captured_, 0), "cuGraphInstantiate");
}

}  // namespace tensorbus::cuda
