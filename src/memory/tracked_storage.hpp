#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "memory/backend.hpp"
#include "memory/fence.hpp"
#include "memory/process.hpp"
#include "tensorbus/stream.hpp"
#include "tensorbus/tensor.hpp"

namespace tensorbus {

/// Memory in segments, which is recycled once its last handle has gone and the streams that used it
/// have finished the work queued by then.
class TrackedStorage : public Storage {
 public:
  /// The storage of `tensor`, or null if that is someone else's memory.
  static TrackedStorage* of(const Tensor& tensor) {
    return tensor.storage() ? tensor.storage()->tracked() : nullptr;
  }
  TrackedStorage* tracked() noexcept final { return this; }

  /// The segment that holds `pointer`, or null.
  virtual const std::shared_ptr<detail::Segment>* segment_at(const void* pointer) const = 0;
  /// Whether this process decides when the memory is reused, and so may publish it.
  virtual bool is_publishable() const = 0;
  virtual void freeze() noexcept { set_frozen(true); }

  void record_stream(const Stream& stream);
  /// Adds the work queued on the recorded streams to `fence`.
  /// Returns false if one of them is being captured.
  [[nodiscard]] bool add_streams_to(detail::Fence& fence);

  bool is_inherited() const { return origin_.is_inherited(); }

 protected:
  virtual void recycle() noexcept = 0;
  void forget_streams();

 private:
  void dispose() noexcept final;
  bool is_out_of_use() noexcept;

  detail::Origin origin_;
  std::atomic<bool> has_streams_{false};  // Spares host memory the mutex.
  std::mutex mutex_;
  std::vector<Stream> streams_;
  detail::Fence last_use_;
};

}  // namespace tensorbus
