// A stand-in for CUDA, NVRTC, cuDNN and cuBLASLt. Linked with it, all the rest of
// plugins/provider/cuda runs on the host: the tuner, the graphs, and the generated kernels.
#pragma once

#include <cuda_runtime_api.h>

#include <atomic>
#include <functional>

namespace tensorbus::provider::fake {

/// Does the work now, or makes it a node if the stream is being captured.
void enqueue(cudaStream_t stream, std::function<void()> work);

struct Counts {
  std::atomic<long> compilations, modules, allocated_bytes, early_launches, forks, library_calls;
};
inline Counts counts;

/// `flawed` ones get one element wrong, and `fatal` ones leave the GPU unusable.
enum class Libraries { absent, right, flawed, failing, fatal };
inline std::atomic<Libraries> libraries = Libraries::absent;
enum class EarlyLaunches { right, refused, lost };
inline std::atomic<EarlyLaunches> early_launches = EarlyLaunches::right;
inline std::atomic<int> major_capability = 9;
inline std::atomic<bool> has_lost_gpu = false;
/// The entry of the kernels that cannot be loaded, or null.
inline std::atomic<const char*> refused_kernel = nullptr;

}  // namespace tensorbus::provider::fake
