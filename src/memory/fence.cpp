#include "memory/fence.hpp"

#include <chrono>
#include <thread>

#include "memory/gpu.hpp"

namespace tensorbus::detail {

constexpr std::uintptr_t per_thread_stream = 2;

bool Fence::try_add(const Stream& named) {
  // Another thread may be the one to call, and an event in the legacy stream follows every
  // thread's.
  const bool is_per_thread = named.handle() == per_thread_stream;
  const Device device = named.device();
  const Stream& stream = is_per_thread ? Stream().on(device) : named;
  if (stream.is_capturing()) return false;
  Gpu& gpu = Gpu::of(device);
  int idle = 0;
  if (!is_per_thread) {
    check(gpu->is_idle(device.index(), stream.handle(), &idle), "finish queued work", device);
  }
  if (idle) return true;
  events_.push_back({device, gpu.take_event(device)});
  check(gpu->record_event(device.index(), events_.back().handle, stream.handle()),
        "record an event", device);
  return true;
}

bool Fence::is_reached() const {
  for (const auto& [device, handle] : events_) {
    int reached = 0;
    check(Gpu::instance()->is_reached(device.index(), handle, &reached), "finish queued work",
          device);
    if (!reached) return false;
  }
  return true;
}

void Fence::hold_back(const Stream& stream) const {
  // A graph cannot wait for work outside it, so the caller does.
  if (!empty() && stream.is_capturing()) {
    while (!is_reached()) std::this_thread::sleep_for(std::chrono::microseconds(20));
    return;
  }
  for (const Event& event : events_) {
    check(Gpu::instance()->wait_for_event(stream.device().index(), stream.handle(), event.handle),
          "order a stream", stream.device());
  }
}

void Fence::clear() noexcept {
  for (const auto& [device, handle] : events_) Gpu::instance().return_event(device, handle);
  events_.clear();
}

}  // namespace tensorbus::detail
