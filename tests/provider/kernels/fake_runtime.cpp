// Work is done when it is queued. A graph runs its latest ready node first, so that a missing edge
// shows. Events count the kernels of our own, so that a library's routine seems the fastest.
#include <cuda.h>
#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <deque>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "fake_cuda.hpp"
#include "kernels/device/arguments.cuh"
#include "launch_on_host.hpp"

// NOLINTBEGIN(readability-identifier-naming)
struct CUgraphNode_st {
  std::function<void()> work;
  std::vector<cudaGraphNode_t> after;
  CUfunction function = nullptr;
};
struct CUgraph_st {
  std::deque<CUgraphNode_st> nodes;
};
struct CUgraphExec_st {
  cudaGraph_t graph;
};
struct CUstream_st {
  cudaGraph_t capture = nullptr;
  std::vector<cudaGraphNode_t> last;
};
struct CUevent_st {
  long time = 0;
};
struct CUfunc_st {
  void (*entry)(tensorbus::provider::Arguments) = nullptr;
  unsigned most_shared_bytes = 48 << 10;
};
struct CUmod_st {
  void* library;
  CUfunc_st function;
};
// NOLINTEND(readability-identifier-naming)

namespace tensorbus::provider::fake {
namespace {

constexpr int most_shared_bytes = 227 << 10;
constexpr std::size_t page = 65536;
thread_local long launches = 0;
std::mutex memory_mutex;
std::map<void*, std::size_t> allocations;

bool is_capturing(cudaStream_t stream) {
  return stream > cudaStreamPerThread && stream->capture != nullptr;
}

std::size_t pages_for(std::size_t bytes) { return (bytes + page - 1) / page * page; }

template <class Launch>
std::function<void()> work_of(const Launch& launch, CUfunction function, void** parameters) {
  return [=, arguments = *static_cast<Arguments*>(parameters[0])] {
    ++launches;
    launch_on_host(function->entry, {launch.gridDimX, launch.gridDimY, launch.gridDimZ},
                   launch.blockDimX, launch.sharedMemBytes, arguments);
  };
}

CUresult launch_kernel(const CUlaunchConfig* launch, CUfunction function, void** parameters,
                       void**) {
  if (launch->sharedMemBytes > function->most_shared_bytes) return CUDA_ERROR_INVALID_VALUE;
  const EarlyLaunches fate = launch->numAttrs > 0 ? early_launches.load() : EarlyLaunches::right;
  if (fate == EarlyLaunches::refused) return CUDA_ERROR_NOT_SUPPORTED;
  counts.early_launches += launch->numAttrs;
  enqueue(launch->hStream,
          fate == EarlyLaunches::lost ? [] {} : work_of(*launch, function, parameters));
  if (is_capturing(launch->hStream)) launch->hStream->last[0]->function = function;
  return CUDA_SUCCESS;
}

CUresult set_parameters(CUgraphExec, CUgraphNode node, const CUDA_KERNEL_NODE_PARAMS* launch) {
  if (node->function != launch->func) return CUDA_ERROR_INVALID_VALUE;
  node->work = work_of(*launch, launch->func, launch->kernelParams);
  return CUDA_SUCCESS;
}

/// An image is its size in digits, a space, and a shared library.
CUresult load_module(CUmodule* module, const void* image) {
  char* rest = nullptr;
  const long size = std::strtol(static_cast<const char*>(image), &rest, 10);
  std::string path = "/tmp/tensorbus-module-XXXXXX";
  const int file = mkstemp(path.data());
  const bool written = write(file, rest + 1, size) == size;
  close(file);
  void* library = written ? dlopen(path.c_str(), RTLD_NOW) : nullptr;
  unlink(path.c_str());
  if (library == nullptr) return CUDA_ERROR_INVALID_IMAGE;
  *module = new CUmod_st{library};
  ++counts.modules;
  return CUDA_SUCCESS;
}

CUresult unload_module(CUmodule module) {
  delete module;
  --counts.modules;
  return CUDA_SUCCESS;
}

CUresult get_function(CUfunction* function, CUmodule module, const char* name) {
  if (refused_kernel != nullptr && std::strcmp(name, refused_kernel) == 0)
    return CUDA_ERROR_NOT_FOUND;
  *function = &module->function;
  (*function)->entry = reinterpret_cast<void (*)(Arguments)>(dlsym(module->library, name));
  return (*function)->entry != nullptr ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}

CUresult set_attribute(CUfunction function, CUfunction_attribute, int bytes) {
  function->most_shared_bytes = bytes;
  return bytes <= most_shared_bytes ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult get_context(CUcontext* context) {
  *context = nullptr;
  return CUDA_SUCCESS;
}

CUresult set_context(CUcontext) { return CUDA_SUCCESS; }

CUresult error_name(CUresult, const char** name) {
  *name = "the stand-in refuses";
  return CUDA_SUCCESS;
}

template <class T>
cudaError_t give(T* to, std::type_identity_t<T> value) {
  if (to != nullptr) *to = std::move(value);
  return cudaSuccess;
}

cudaError_t destroy(auto* object) {
  delete object;
  return cudaSuccess;
}

}  // namespace

void enqueue(cudaStream_t stream, std::function<void()> work) {
  if (!is_capturing(stream)) return work();
  stream->capture->nodes.push_back({std::move(work), stream->last});
  stream->last = {&stream->capture->nodes.back()};
}

extern "C" {

cudaError_t cudaGetDriverEntryPointByVersion(const char* name, void** function, unsigned,
                                             unsigned long long, cudaDriverEntryPointQueryResult*) {
  const auto any = [](auto* address) { return reinterpret_cast<void*>(address); };
  std::map<std::string, void*> all{{"cuGetErrorName", any(error_name)},
                                   {"cuCtxGetCurrent", any(get_context)},
                                   {"cuCtxSetCurrent", any(set_context)},
                                   {"cuModuleLoadData", any(load_module)},
                                   {"cuModuleUnload", any(unload_module)},
                                   {"cuModuleGetFunction", any(get_function)},
                                   {"cuFuncSetAttribute", any(set_attribute)},
                                   {"cuLaunchKernelEx", any(launch_kernel)},
                                   {"cuGraphExecKernelNodeSetParams", any(set_parameters)}};
  return give(function, all[name]);
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* gpu, int) {
  std::strcpy(gpu->name, "the host");
  gpu->major = major_capability;
  gpu->multiProcessorCount = 8;
  return give(&gpu->sharedMemPerBlockOptin, most_shared_bytes);
}

const char* cudaGetErrorName(cudaError_t) { return "cudaErrorOfTheStandIn"; }
const char* cudaGetErrorString(cudaError_t status) {
  return status == cudaErrorIllegalAddress ? "an illegal memory access" : "out of memory";
}
cudaError_t cudaGetDeviceCount(int* count) { return give(count, 2); }
cudaError_t cudaDriverGetVersion(int* version) { return give(version, 0); }
cudaError_t cudaSetDevice(int) { return cudaSuccess; }
cudaError_t cudaDeviceSynchronize() { return cudaSuccess; }
cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode*) { return cudaSuccess; }

cudaError_t cudaMemPoolCreate(cudaMemPool_t* pool, const cudaMemPoolProps*) {
  return give(pool, nullptr);
}
cudaError_t cudaMemPoolDestroy(cudaMemPool_t) { return cudaSuccess; }
cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t, cudaMemPoolAttr, void*) { return cudaSuccess; }
cudaError_t cudaMemPoolTrimTo(cudaMemPool_t, std::size_t) { return cudaSuccess; }

// Memory starts as NaN, and ends at a page that cannot be touched.
cudaError_t cudaMallocFromPoolAsync(void** address, std::size_t bytes, cudaMemPool_t,
                                    cudaStream_t) {
  if (bytes > std::size_t{2} << 30) return cudaErrorMemoryAllocation;
  bytes = (bytes + 15) / 16 * 16;
  auto* start = static_cast<char*>(
      mmap(nullptr, pages_for(bytes) + page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  if (mprotect(start, pages_for(bytes), PROT_READ | PROT_WRITE) != 0)
    return cudaErrorMemoryAllocation;
  *address = std::memset(start + pages_for(bytes) - bytes, 0xFF, bytes);
  const std::lock_guard lock(memory_mutex);
  counts.allocated_bytes += static_cast<long>(allocations[*address] = bytes);
  return cudaSuccess;
}

cudaError_t cudaFreeAsync(void* address, cudaStream_t) {
  const std::lock_guard lock(memory_mutex);
  const auto entry = allocations.extract(address);
  if (!entry) return cudaErrorInvalidValue;
  const std::size_t bytes = entry.mapped();
  munmap(static_cast<char*>(address) + bytes - pages_for(bytes), pages_for(bytes) + page);
  counts.allocated_bytes -= static_cast<long>(bytes);
  return cudaSuccess;
}

cudaError_t cudaMemsetAsync(void* to, int value, std::size_t bytes, cudaStream_t stream) {
  enqueue(stream, [=] { std::memset(to, value, bytes); });
  return cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, std::size_t bytes, cudaMemcpyKind,
                            cudaStream_t stream) {
  enqueue(stream, [=] { std::memcpy(to, from, bytes); });
  return cudaSuccess;
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned) {
  return give(stream, new CUstream_st);
}
cudaError_t cudaStreamDestroy(cudaStream_t stream) { return destroy(stream); }
cudaError_t cudaStreamWaitEvent(cudaStream_t, cudaEvent_t, unsigned) { return cudaSuccess; }
cudaError_t cudaStreamGetId(cudaStream_t stream, unsigned long long* id) {
  return give(id, reinterpret_cast<std::uintptr_t>(stream));
}
cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  if (has_lost_gpu) return cudaErrorIllegalAddress;
  return is_capturing(stream) ? cudaErrorStreamCaptureUnsupported : cudaSuccess;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned) {
  return give(event, new CUevent_st);
}
cudaError_t cudaEventDestroy(cudaEvent_t event) { return destroy(event); }
cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t) {
  return give(&event->time, launches);
}
cudaError_t cudaEventQuery(cudaEvent_t) { return cudaSuccess; }
cudaError_t cudaEventSynchronize(cudaEvent_t) { return cudaSuccess; }
cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t stop) {
  return give(milliseconds, static_cast<float>(2 + stop->time - start->time));
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode) {
  stream->last.clear();
  return give(&stream->capture, new CUgraph_st);
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  *graph = std::exchange(stream->capture, nullptr);
  for (CUgraphNode_st& node : (*graph)->nodes) {
    const auto follows = [&](const CUgraphNode_st& other) {
      return std::ranges::count(other.after, &node) > 0;
    };
    if (std::ranges::none_of((*graph)->nodes, follows) &&
        std::ranges::count(stream->last, &node) == 0)
      return cudaErrorStreamCaptureUnjoined;
  }
  return cudaSuccess;
}

cudaError_t cudaStreamGetCaptureInfo(cudaStream_t stream, cudaStreamCaptureStatus* status,
                                     unsigned long long* id, cudaGraph_t* graph,
                                     const cudaGraphNode_t** nodes,
#if CUDART_VERSION >= 13000
                                     const cudaGraphEdgeData**,
#endif
                                     std::size_t* count) {
  if (!is_capturing(stream)) return give(status, cudaStreamCaptureStatusNone);
  *id = reinterpret_cast<std::uintptr_t>(*graph = stream->capture);
  *nodes = stream->last.data();
  *count = stream->last.size();
  return give(status, cudaStreamCaptureStatusActive);
}

cudaError_t cudaStreamUpdateCaptureDependencies(cudaStream_t stream, cudaGraphNode_t* nodes,
#if CUDART_VERSION >= 13000
                                                const cudaGraphEdgeData*,
#endif
                                                std::size_t count, unsigned) {
  ++counts.forks;
  return give(&stream->last, {nodes, nodes + count});
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* executable, cudaGraph_t graph,
                                          unsigned long long) {
  return give(executable, new CUgraphExec_st{graph});
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t) {
  std::set<cudaGraphNode_t> done;
  const std::function<void(cudaGraphNode_t)> run = [&](cudaGraphNode_t node) {
    if (!done.insert(node).second) return;
    std::for_each(node->after.rbegin(), node->after.rend(), run);
    node->work();
  };
  std::for_each(executable->graph->nodes.rbegin(), executable->graph->nodes.rend(),
                [&](CUgraphNode_st& node) { run(&node); });
  return cudaSuccess;
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) { return destroy(graph); }
cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) { return destroy(executable); }

// A graph of the application's keeps what it holds for good.
cudaError_t cudaUserObjectCreate(cudaUserObject_t*, void*, cudaHostFn_t, unsigned, unsigned) {
  return cudaSuccess;
}
cudaError_t cudaUserObjectRelease(cudaUserObject_t, unsigned) { return cudaSuccess; }
cudaError_t cudaGraphRetainUserObject(cudaGraph_t, cudaUserObject_t, unsigned, unsigned) {
  return cudaSuccess;
}

}  // extern "C"
}  // namespace tensorbus::provider::fake
