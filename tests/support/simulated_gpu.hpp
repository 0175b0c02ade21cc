#pragma once

// A stand-in for the CUDA plugin, so that device and stream logic is tested without a GPU: its two
// "GPUs" are host memory, and its streams are threads. A process gets it by having
// TENSORBUS_PLUGIN_DIR name build/dev/lib/simulated before its first use of a GPU.
// The kernels of `vision` are the CUDA plugin's own, run on the host.
// SIMULATED_GPUS changes their number. The plugin exports these, for use through dlsym.

#include <cstdint>

extern "C" {
/// Queues `function(argument)`, as a kernel launch would. In a graph it is called at each launch.
[[gnu::visibility("default")]] void simulated_gpu_launch(std::uintptr_t stream,
                                                         void (*function)(void*), void* argument);
[[gnu::visibility("default")]] void simulated_gpu_set_capturing(std::uintptr_t stream, int on);
/// From now on every query fails, as after a fault in a kernel.
[[gnu::visibility("default")]] void simulated_gpu_fault();
[[gnu::visibility("default")]] int simulated_gpu_events_created();
[[gnu::visibility("default")]] int simulated_gpu_pins();
/// This thread's NVTX ranges since the last call, as "outer(inner())".
[[gnu::visibility("default")]] const char* simulated_gpu_take_ranges();
}

namespace tensorbus::testing {
void* simulated_gpu_symbol(const char* name);
}
#define SIMULATED_GPU(name)                          \
  reinterpret_cast<decltype(&simulated_gpu_##name)>( \
      ::tensorbus::testing::simulated_gpu_symbol("simulated_gpu_" #name))
