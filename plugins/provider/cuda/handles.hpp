// Error checks, and owners for the handles of CUDA and its libraries.
#pragma once

#include <cuda_runtime_api.h>

#include <atomic>
#include <memory>
#include <stdexcept>
#include <type_traits>

#include "tensor/text.hpp"

namespace tensorbus::provider::cuda {

inline void check(cudaError_t status, const char* action) {
  if (status == cudaSuccess) return;
  detail::fail<std::runtime_error>("cannot ", action, ": ", cudaGetErrorString(status), " (",
                                   cudaGetErrorName(status), ')');
}

/// Set once the process exits. The libraries may be gone by then, and the driver frees everything.
inline std::atomic<bool> exiting = false;

template <auto Destroy>
struct Destroyer {
  void operator()(auto* handle) const {
    if (!exiting) Destroy(handle);
  }
};

template <class Handle, auto Destroy>
using Owner = std::unique_ptr<std::remove_pointer_t<Handle>, Destroyer<Destroy>>;

using OwnedStream = Owner<cudaStream_t, cudaStreamDestroy>;
using OwnedEvent = Owner<cudaEvent_t, cudaEventDestroy>;
using OwnedGraph = Owner<cudaGraph_t, cudaGraphDestroy>;
using OwnedGraphExec = Owner<cudaGraphExec_t, cudaGraphExecDestroy>;

inline OwnedStream make_stream() {
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "create a stream");
  return OwnedStream(stream);
}

inline OwnedEvent make_event(unsigned flags = cudaEventDisableTiming) {
  cudaEvent_t event = nullptr;
  check(cudaEventCreateWithFlags(&event, flags), "create an event");
  return OwnedEvent(event);
}

}  // namespace tensorbus::provider::cuda
