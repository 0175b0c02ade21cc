#include "memory/tracked_storage.hpp"

#include <algorithm>

#include "memory/completions.hpp"
#include "tensorbus/error.hpp"

namespace tensorbus {
namespace {

constexpr std::uintptr_t per_thread_stream = 2;

}  // namespace

// `has_streams_` is relaxed throughout: a stream counts only if it was recorded before, in the
// application's own order, and that order makes the flag visible.

void TrackedStorage::record_stream(const Stream& stream) {
  if (!stream || is_inherited()) return;
  // Another thread may be the one to release, and the legacy stream waits for every thread's.
  const Stream& recorded =
      stream.handle() == per_thread_stream ? Stream().on(stream.device()) : stream;
  const std::lock_guard lock(mutex_);
  if (std::find(streams_.begin(), streams_.end(), recorded) == streams_.end()) {
    streams_.push_back(recorded);
  }
  has_streams_.store(true, std::memory_order_relaxed);
}

bool TrackedStorage::add_streams_to(detail::Fence& fence) {
  if (!has_streams_.load(std::memory_order_relaxed)) return true;
  const std::lock_guard lock(mutex_);
  return std::all_of(streams_.begin(), streams_.end(),
                     [&](const Stream& stream) { return fence.try_add(stream); });
}

void TrackedStorage::forget_streams() {
  if (!has_streams_.load(std::memory_order_relaxed)) return;
  const std::lock_guard lock(mutex_);
  streams_.clear();
  has_streams_.store(false, std::memory_order_relaxed);
}

// No handle is left, so nothing else touches the members.
bool TrackedStorage::is_out_of_use() noexcept {
  try {
    while (!streams_.empty() && last_use_.try_add(streams_.back())) streams_.pop_back();
    if (!streams_.empty() || !last_use_.is_reached()) return false;
  } catch (const Error&) {
    // After a fault the GPU runs nothing more of this process's, so the memory is out of use.
    streams_.clear();
  }
  last_use_.clear();
  has_streams_.store(false, std::memory_order_relaxed);
  return true;
}

void TrackedStorage::dispose() noexcept {
  if (is_inherited()) return;
  const auto try_recycle = [this] {
    if (!streams_.empty() || !last_use_.empty()) {
      if (!is_out_of_use()) return false;
    }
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

}  // namespace tensorbus
