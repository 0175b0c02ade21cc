#include "tensorbus/stream.hpp"

#include "memory/fence.hpp"
#include "memory/gpu.hpp"
#include "memory/process.hpp"
#include "tensor/text.hpp"
#include "tensorbus/error.hpp"

namespace tensorbus {
namespace {

using detail::check;
using detail::fail;
using detail::Gpu;

constexpr std::uintptr_t legacy_stream = 1;

class OwnedStream final : public Counted {
 public:
  explicit OwnedStream(Device device) : device_(device) {
    check(Gpu::of(device)->create_stream(device.index(), &handle_), "create a stream", device);
  }
  ~OwnedStream() override {
    if (!origin_.is_inherited()) Gpu::instance()->destroy_stream(device_.index(), handle_);
  }

  std::uintptr_t handle() const { return handle_; }

 private:
  Device device_;
  std::uintptr_t handle_ = 0;
  detail::Origin origin_;
};

}  // namespace

Stream Stream::create(Device device) {
  if (device.is_cpu()) return {};
  const auto owned = make_ref<OwnedStream>(device);
  return borrow(owned->handle(), device, owned);
}

Stream Stream::borrow(std::uintptr_t handle, Device device, Ref<Counted> owner) {
  Stream stream;
  if (device.is_cpu()) {
    if (handle != 0) fail<ArgumentError>("the CPU has no streams, but one was given: ", handle);
    return stream;
  }
  stream.handle_ = handle == 0 ? legacy_stream : handle;
  stream.device_ = device;
  stream.owner_ = std::move(owner);
  return stream;
}

Stream Stream::on(Device device) const {
  if (device.is_cpu()) return *this;
  if (!*this) return borrow(legacy_stream, device);
  if (device_ != device) {
    fail<ArgumentError>("the stream belongs to ", device_, ", but the memory lies on ", device);
  }
  return *this;
}

void Stream::synchronize() const {
  if (!*this) return;
  check(Gpu::of(device_)->synchronize_stream(device_.index(), handle_), "finish queued work",
        device_);
}

void Stream::wait_for(const Stream& other) const {
  if (!other || *this == other) return;
  if (!*this) return other.synchronize();
  detail::Fence fence;
  // Work that is being captured is not queued, and a graph cannot wait for work outside it.
  if (is_capturing() && !other.is_capturing()) return other.synchronize();
  if (fence.try_add(other)) return fence.hold_back(*this);
  if (!is_capturing()) return;

  // Both are being captured: an event joins them within the graph.
  Gpu& gpu = Gpu::of(other.device_);
  void* event = gpu.take_event(other.device_);
  TensorbusFailure failure = gpu->record_event(other.device_.index(), event, other.handle_);
  if (!failure) failure = gpu->wait_for_event(device_.index(), handle_, event);
  gpu.return_event(other.device_, event);
  check(failure, "order a stream", device_);
}

bool Stream::is_capturing() const {
  if (!*this) return false;
  int capturing = 0;
  check(Gpu::of(device_)->is_capturing(device_.index(), handle_, &capturing), "query a stream",
        device_);
  return capturing != 0;
}

}  // namespace tensorbus
