#include "cuda/context.hpp"

#include <cstdlib>
#include <utility>

#include "cuda/capture.hpp"
#include "cuda/nvrtc.hpp"

namespace tensorbus::provider::cuda {

Context::Context(int device) : ordinal(device) {
  cudaDeviceProp gpu{};
  check(cudaGetDeviceProperties(&gpu, ordinal), "describe the GPU");
  int driver_version = 0;
  check(cudaDriverGetVersion(&driver_version), "ask for the driver's version");
  target = {gpu.major * 10 + gpu.minor, gpu.multiProcessorCount, gpu.sharedMemPerBlockOptin};
  identity =
      detail::concat("tensorbus " TENSORBUS_VERSION ", ", gpu.name, " with ", target.processors,
                     " processors, driver ", driver_version, ", cuDNN ", cudnn_version(),
                     ", cuBLASLt ", cublas_version(), ", ", compiler_identity(), '\n');
}

Context::~Context() {
  // Closing either library waits for the whole device.
  const std::lock_guard gate(capture_gate());
  cudnn_.reset();
  cublas_.reset();
}

Library& Context::cudnn() {
  if (!cudnn_) cudnn_ = open_cudnn();
  return *cudnn_;
}

Library& Context::cublas() {
  if (!cublas_) cublas_ = open_cublas();
  return *cublas_;
}

// Exit handlers run newest first. Ours must run before those of a library, whose parts are loaded
// by the first plan that uses it.
void Context::watch_for_exit() {
  const int libraries = (cudnn_ ? 1 : 0) + (cublas_ ? 1 : 0);
  if (std::exchange(watched_libraries_, libraries) != libraries)
    std::atexit([] { exiting = true; });
}

std::string Choices::find(const std::string& question) const {
  if (auto answer = cache_.find(context_.identity + question)) return *answer;
  const auto found = context_.choices.find(digest_of(question));
  return found != context_.choices.end() ? found->second : "";
}

void Choices::store(const std::string& question, const std::string& answer) {
  constexpr std::size_t most_in_memory = 65536;
  if (context_.choices.size() >= most_in_memory) context_.choices.clear();
  context_.choices[digest_of(question)] = answer;
  cache_.store(context_.identity + question, answer);
}

}  // namespace tensorbus::provider::cuda
