#include "memory/tracked_storage.hpp"

#include <algorithm>

#include "memory/completions.hpp"
#include "tensorbus/error.hpp"

namespace tensorbus {
namespace {

template <class Query>
bool true_on_failure(Query query) {
  try {
    return query();
  } catch (const Error&) {
    return true;
  }
}

}  // namespace

void TrackedStorage::record_stream(const Stream& stream) {
  if (!stream || is_inherited()) return;
  const std::lock_guard lock(mutex_);
  if (std::find(streams_.begin(), streams_.end(), stream) == streams_.end()) {
    streams_.push_back(stream);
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
  // A stream that fails runs nothing more, so it no longer uses the memory; the others still may.
  for (; !streams_.empty(); streams_.pop_back()) {
    if (!true_on_failure([&] { return last_use_.try_add(streams_.back()); })) return false;
  }
  if (!true_on_failure([&] { return written_.is_reached() && last_use_.is_reached(); }))
    return false;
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
