#pragma once

#include <cstdint>
#include <utility>

#include "tensorbus/device.hpp"
#include "tensorbus/export.hpp"
#include "tensorbus/ref.hpp"
#include "tensorbus/tensor.hpp"

namespace tensorbus {

/// A queue of GPU work, owned or borrowed. Copies refer to the same stream.
///
/// A default-constructed `Stream` names none, and so does one of the CPU. For memory on a GPU that
/// means the GPU's legacy default stream, as in CUDA and DLPack; host memory is used at once.
class TENSORBUS_API Stream {
 public:
  Stream() = default;

  /// A new non-blocking stream, destroyed with its last copy.
  static Stream create(Device device);
  /// The application's `cudaStream_t`. It must outlive every message that it is named for, which
  /// `owner` can see to. 0 and 1 are the legacy default stream, 2 the calling thread's.
  static Stream borrow(std::uintptr_t handle, Device device, Ref<Counted> owner = {});
  static Stream borrow(void* handle, Device device, Ref<Counted> owner = {}) {
    return borrow(reinterpret_cast<std::uintptr_t>(handle), device, std::move(owner));
  }

  /// The `cudaStream_t`. The legacy default stream is always 1; 0 means that none is named.
  std::uintptr_t handle() const { return handle_; }
  Device device() const { return device_; }
  explicit operator bool() const { return handle_ != 0; }

  /// The stream that work on `device` goes to: this one, or that device's default if none is named.
  /// Throws `ArgumentError` if `device` is a GPU and this is a stream of another.
  Stream on(Device device) const;

  /// Blocks until the work queued so far has finished.
  void synchronize() const;
  /// Orders later work on this stream after the work queued on `other` so far. The caller does not
  /// wait, unless this names no stream.
  void wait_for(const Stream& other) const;
  /// Whether the stream is being captured into a CUDA graph.
  bool is_capturing() const;

  friend bool operator==(const Stream& a, const Stream& b) {
    return a.handle_ == b.handle_ && a.device_ == b.device_;
  }

 private:
  std::uintptr_t handle_ = 0;
  Device device_;
  Ref<Counted> owner_;
};

/// Says that `stream` uses the tensor too, beside the stream named when it was loaned, received or
/// allocated. Its memory is published or reused only after the work queued there by then.
/// Does nothing for memory that is not tensorbus's.
TENSORBUS_API void record_stream(const Tensor& tensor, const Stream& stream);

/// As `record_stream`, and also orders `stream` after the work queued so far on the tensor's other
/// streams. For host memory with no stream named, the caller waits for that work.
TENSORBUS_API void join_stream(const Tensor& tensor, const Stream& stream);

}  // namespace tensorbus
