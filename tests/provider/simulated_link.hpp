// In a process that uses the simulated GPU (tests/support), the reference device takes that GPU's
// memory and keeps to its streams, so that `Model` and the bus can be tested with the provider.
#pragma once

#include <dlfcn.h>

#include <cstdint>
#include <cstdlib>
#include <functional>
#include <memory>
#include <string>

#include "memory/plugin_abi.h"

namespace tensorbus::provider {

inline void* simulated_library() {
  const char* folder = std::getenv("TENSORBUS_PLUGIN_DIR");
  if (folder == nullptr) return nullptr;
  const std::string path = std::string(folder) + "/libtensorbus_cuda.so";
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_NOLOAD);
  return library != nullptr && dlsym(library, "simulated_gpu_launch") != nullptr ? library
                                                                                 : nullptr;
}

inline const TensorbusMemoryPlugin* simulated_gpu() {
  void* library = simulated_library();
  if (library == nullptr) return nullptr;
  return reinterpret_cast<decltype(&tensorbus_memory_plugin)>(
      dlsym(library, TENSORBUS_PLUGIN_ENTRY))();
}

inline bool is_simulated_memory(const void* address) {
  int device = -1;
  if (const auto* gpu = simulated_gpu()) gpu->device_of(address, &device);
  return device >= 0;
}

/// Without that GPU, any unique address will do.
inline std::shared_ptr<void> create_simulated_stream() {
  const auto* gpu = simulated_gpu();
  if (gpu == nullptr) return std::make_shared<int>();
  std::uintptr_t stream = 0;
  gpu->create_stream(0, &stream);
  return {reinterpret_cast<void*>(stream), [](void*) {}};
}

inline bool is_simulated_capture(void* stream) {
  int capturing = 0;
  if (const auto* gpu = simulated_gpu()) {
    gpu->is_capturing(0, reinterpret_cast<std::uintptr_t>(stream), &capturing);
  }
  return capturing != 0;
}

/// `work` must outlive the graph that the stream is being captured into.
inline void join_simulated_capture(void* stream, std::function<void()>& work) {
  const auto launch = reinterpret_cast<void (*)(void*, void (*)(void*), void*)>(
      dlsym(simulated_library(), "simulated_gpu_launch"));
  launch(stream, [](void* function) { (*static_cast<std::function<void()>*>(function))(); }, &work);
}

inline void finish_simulated_work(void* stream) {
  if (const auto* gpu = simulated_gpu()) {
    gpu->synchronize_stream(0, reinterpret_cast<std::uintptr_t>(stream));
  }
}

}  // namespace tensorbus::provider
