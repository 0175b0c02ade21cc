#include "memory/tracked_storage.hpp"

#include <algorithm>

#include "memory/completions.hpp"
#include "tensorbus/error.hpp"

namespace tensorbus {
namespace {

constexpr std::uintptr_t per_thread_stream = 2;

}  // namespace

void TrackedStorage::record_stream(const Stream& stream) {
  if (!stream || is_inherited()) return;
  // Another thread may be the one to release, and the legacy stream waits for every thread's.
  const Stream& recorded =
      stream.handle() == per_thread_stream ? Stream().on(stream.device()) : stream;
  const std::lock_guard lock(mutex_);
  if (std::find(streams_.begin(), streams_.end(), recorded) == streams_.end()) {
    streams_.push_back(recorded);
    has_met_streams_.store(true, std::memory_order_relaxed);
  }
}

void TrackedStorage::join_stream(const Stream& stream) {
  if ((!stream && !has_met_streams_.load(std::memory_order_relaxed)) || is_inherited()) return;
  // A wait may block, so it is made outside the lock.
  for (std::size_t index = 0;; ++index) {
    std::unique_lock lock(mutex_);
    if (index >= streams_.size()) break;
    const Stream other = streams_[index];
    lock.unlock();
    stream.wait_for(other);
  }
  if (stream && frozen()) written_.hold_back(stream);
  record_stream(stream);
}

void TrackedStorage::freeze() {
  const std::lock_guard lock(mutex_);
  if (frozen()) return;
  for (const Stream& stream : streams_) {
    if (written_.try_add(stream)) continue;
    throw Error("cannot publish while the message's stream is being captured into a CUDA graph");
  }
  streams_.clear();
  set_frozen(true);
}

// No handle is left, so nothing else touches the members.
bool TrackedStorage::is_out_of_use() noexcept {
  if (streams_.empty() && written_.empty() && last_use_.empty()) return true;
  try {
    while (!streams_.empty() && last_use_.try_add(streams_.back())) streams_.pop_back();
    if (!streams_.empty() || !written_.is_reached() || !last_use_.is_reached()) return false;
  } catch (const Error&) {
    // After a fault the GPU runs nothing more of this process's, so the memory is out of use.
    streams_.clear();
  }
  written_.clear();
  last_use_.clear();
  return true;
}

void TrackedStorage::dispose() noexcept {
  if (is_inherited()) return;
  const auto try_recycle = [this] {
    if (!is_out_of_use()) return false;
    set_frozen(false);
    recycle();
    return true;
  };
  if (!try_recycle()) detail::watch_completion(try_recycle);
}

void record_stream(const Tensor& tensor, const Stream& stream) {
  if (auto* storage = TrackedStorage::of(tensor))
    storage->record_stream(stream.on(tensor.device()));
}

void join_stream(const Tensor& tensor, const Stream& stream) {
  if (auto* storage = TrackedStorage::of(tensor)) storage->join_stream(stream.on(tensor.device()));
}

}  // namespace tensorbus
