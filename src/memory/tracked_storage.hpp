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

  void record_stream(const Stream& stream);
  /// Orders `stream` after the memory's writer and its recorded streams, and records it.
  void join_stream(const Stream& stream);
  /// Makes the memory read-only, and turns the work queued on its streams into `written()`. The
  /// streams are forgotten, since readers may hold the memory for longer than those live.
  /// Does nothing a second time. Throws `Error` while one of them is being captured.
  void freeze();
  /// Does not change from `freeze` until the memory is recycled.
  const detail::Fence& written() const { return written_; }

  bool is_inherited() const { return origin_.is_inherited(); }

 protected:
  virtual void recycle() noexcept = 0;

 private:
  void dispose() noexcept final;
  bool is_out_of_use() noexcept;

  detail::Origin origin_;
  // Spares plain host memory the mutex. Relaxed: a stream counts only if it was recorded before, in
  // the application's own order, and that order makes the flag visible.
  std::atomic<bool> has_met_streams_{false};
  std::mutex mutex_;
  std::vector<Stream> streams_;
  detail::Fence written_;
  detail::Fence last_use_;
};

}  // namespace tensorbus
