#include "cuda/capture.hpp"

#include <exception>
#include <mutex>

namespace tensorbus::provider::cuda {
namespace {

/// The application knows nothing of the gate, so its device-wide waits can still break a capture.
constexpr int most_attempts = 5;

OwnedGraph record(const std::function<void(cudaStream_t)>& queue) {
  for (int attempt = 1;; ++attempt) {
    const OwnedStream stream = make_stream();
    const std::shared_lock gate(capture_gate());
    check(cudaStreamBeginCapture(stream.get(), cudaStreamCaptureModeRelaxed), "begin a capture");
    std::exception_ptr failure;
    try {
      queue(stream.get());
    } catch (...) {
      failure = std::current_exception();
    }
    cudaGraph_t made = nullptr;
    const cudaError_t status = cudaStreamEndCapture(stream.get(), &made);
    OwnedGraph graph(made);
    if (status == cudaErrorStreamCaptureInvalidated && attempt < most_attempts) continue;
    if (failure) std::rethrow_exception(failure);
    check(status, "capture a graph");
    return graph;
  }
}

}  // namespace

std::shared_mutex& capture_gate() {
  static auto* const gate = new std::shared_mutex;  // outlives this library's statics
  return *gate;
}

CapturedGraph capture(const std::function<void(cudaStream_t)>& queue) {
  OwnedGraph graph = record(queue);
  cudaGraphExec_t executable = nullptr;
  check(cudaGraphInstantiateWithFlags(&executable, graph.get(), 0), "instantiate a graph");
  return {std::move(graph), OwnedGraphExec(executable)};
}

CaptureState capture_state(cudaStream_t stream) {
  cudaStreamCaptureStatus status{};
  unsigned long long id = 0;
  cudaGraph_t graph = nullptr;
  const cudaGraphNode_t* nodes = nullptr;
  std::size_t count = 0;
#if CUDART_VERSION >= 13000
  const cudaGraphEdgeData* edges = nullptr;
  check(cudaStreamGetCaptureInfo(stream, &status, &id, &graph, &nodes, &edges, &count),
        "query the stream");
#else
  check(cudaStreamGetCaptureInfo(stream, &status, &id, &graph, &nodes, &count), "query the stream");
#endif
  if (status == cudaStreamCaptureStatusNone) return {};
  if (status != cudaStreamCaptureStatusActive)
    check(cudaErrorStreamCaptureInvalidated, "use the stream");
  return {id + 1, graph, {nodes, nodes + count}};
}

void continue_capture_from(std::vector<cudaGraphNode_t> nodes, cudaStream_t stream) {
  check(cudaStreamUpdateCaptureDependencies(stream, nodes.data(),
#if CUDART_VERSION >= 13000
                                            nullptr,
#endif
                                            nodes.size(), cudaStreamSetCaptureDependencies),
        "branch a graph");
}

}  // namespace tensorbus::provider::cuda
