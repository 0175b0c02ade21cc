#include "memory/fence.hpp"

#include "memory/gpu.hpp"

namespace tensorbus::detail {

bool Fence::try_add(const Stream& stream) {
  if (stream.is_capturing()) return false;
  const Device device = stream.device();
  Gpu& gpu = Gpu::of(device);
  int idle = 0;
  check(gpu->is_idle(device.index(), stream.handle(), &idle), "finish queued work", device);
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
