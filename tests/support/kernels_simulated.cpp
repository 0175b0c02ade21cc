#include <dlfcn.h>

#include <cstring>
#include <thread>

#include "memory/fence.hpp"
#include "support/kernels.hpp"
#include "support/simulated_gpu.hpp"

namespace tensorbus::testing {
namespace {

void launch(const Stream& stream, std::function<void()> work) {
  const auto run = [](void* argument) {
    const std::unique_ptr<std::function<void()>> owned(
        static_cast<std::function<void()>*>(argument));
    (*owned)();
  };
  SIMULATED_GPU(launch)(stream.on(gpu).handle(), run, new std::function(std::move(work)));
}

}  // namespace

void* simulated_gpu_symbol(const char* name) {
  require_device(gpu);
  return dlsym(dlopen(plugin_path("cuda").c_str(), RTLD_NOW), name);
}

void GpuTest::SetUp() { setenv("TENSORBUS_PLUGIN_DIR", SIMULATED_GPU_DIR, 1); }

void launch_fill(const TensorView& frame, std::uint32_t seed, const Stream& stream,
                 std::chrono::microseconds delay) {
  launch(stream, [=] {
    std::this_thread::sleep_for(delay);
    fill_frame(Tensor(frame), seed);
  });
}

void launch_copy(const TensorView& destination, const TensorView& source, const Stream& stream,
                 std::chrono::microseconds delay) {
  launch(stream, [=] {
    std::this_thread::sleep_for(delay);
    std::memcpy(destination.mutable_data(), source.data(), source.nbytes());
  });
}

std::size_t gpu_bytes_in_use() { return 0; }

bool is_busy(const Stream& stream) {
  detail::Fence fence;
  return fence.try_add(stream) && !fence.is_reached();
}

void begin_capture(const Stream& stream) { SIMULATED_GPU(set_capturing)(stream.handle(), 1); }

bool end_capture(const Stream& stream) {
  const bool was_capturing = stream.is_capturing();
  SIMULATED_GPU(set_capturing)(stream.handle(), 0);
  return was_capturing;
}

}  // namespace tensorbus::testing
