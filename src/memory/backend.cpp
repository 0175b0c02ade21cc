#include "memory/backend.hpp"

#include <atomic>

#include "memory/gpu.hpp"
#include "tensorbus/error.hpp"
#include "tensorbus/memory.hpp"

namespace tensorbus {
namespace detail {

Segment::Segment(Device device, void* data, std::size_t size)
    : device_(device), data_(static_cast<std::byte*>(data)), size_(size) {
  // Relaxed: the numbers only have to differ.
  static std::atomic<std::uint64_t> next_id{0};
  id_ = next_id.fetch_add(1, std::memory_order_relaxed);
}

const Backend& Backend::of(Device device) {
  if (device.is_cpu()) return host_backend();
  Gpu::of(device);
  return gpu_backend();
}

Device device_with_id(DeviceId id) {
  if (id == host_id) return Device::cpu();
  const BackendInfo& cuda = Gpu::instance().info();
  for (const DeviceInfo& candidate : cuda.devices) {
    if (gpu_backend().id(candidate.device) == id) return candidate.device;
  }
  throw Error(cuda.problem.empty() ? "CUDA_VISIBLE_DEVICES or a container hides that GPU"
                                   : cuda.problem);
}

}  // namespace detail

std::vector<BackendInfo> backends() {
  const DeviceInfo host{Device::cpu(), "host shared memory",
                        detail::host_backend().memory_bytes(Device::cpu())};
  return {{.name = "cpu", .devices = {host}}, detail::Gpu::instance().info()};
}

void require_device(Device device) { detail::Backend::of(device); }

Device device_of_stream(std::uintptr_t handle) {
  const Device first = Device::cuda();
  const detail::Gpu& gpu = detail::Gpu::of(first);
  constexpr std::uintptr_t last_default_stream = 2;
  if (handle <= last_default_stream || gpu.info().devices.size() == 1) return first;
  int index = 0;
  detail::check(gpu->device_of_stream(handle, &index), "look up a stream", first);
  return Device::cuda(index);
}

Device device_of(const void* pointer) {
  int index = -1;
  const Device first = Device::cuda();
  detail::check(detail::Gpu::of(first)->device_of(pointer, &index), "look up a pointer", first);
  return index < 0 ? Device::cpu() : Device::cuda(index);
}

}  // namespace tensorbus
