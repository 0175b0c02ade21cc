// A stream of the simulated GPU.
#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>
#include <utility>

namespace tensorbus::testing {

using SimulatedGraph = std::deque<std::function<void()>>;

/// Never destroyed, since events may refer to it.
class Queue {
 public:
  void launch(std::function<void()> work) {
    const std::lock_guard lock(mutex_);
    if (recording_) return recording_->push_back(std::move(work));
    waiting_.push_back(std::move(work));
    if (launched_++ == finished_) std::thread([this] { drain(); }).detach();
  }
  std::uint64_t launched() {
    const std::lock_guard lock(mutex_);
    return launched_;
  }
  bool has_finished(std::uint64_t count) {
    const std::lock_guard lock(mutex_);
    return finished_ >= count;
  }
  void await(std::uint64_t count) {
    std::unique_lock lock(mutex_);
    progress_.wait(lock, [&] { return finished_ >= count; });
  }

  /// From now on work goes into `graph`; with null, into the queue again. Returns the last one.
  SimulatedGraph* record_into(SimulatedGraph* graph) {
    const std::lock_guard lock(mutex_);
    capturing = graph != nullptr;
    return std::exchange(recording_, graph);
  }
  /// The last node so far, or null if nothing is being recorded.
  std::function<void()>* last_recorded() {
    const std::lock_guard lock(mutex_);
    return recording_ && !recording_->empty() ? &recording_->back() : nullptr;
  }

  std::atomic<bool> capturing{false};
  int device = 0;

 private:
  void drain() {
    std::unique_lock lock(mutex_);
    while (!waiting_.empty()) {
      const auto work = std::move(waiting_.front());
      waiting_.pop_front();
      lock.unlock();
      work();
      lock.lock();
      ++finished_;
      progress_.notify_all();
    }
  }

  std::mutex mutex_;
  std::condition_variable progress_;
  std::deque<std::function<void()>> waiting_;
  SimulatedGraph* recording_ = nullptr;
  std::uint64_t launched_ = 0;
  std::uint64_t finished_ = 0;
};

}  // namespace tensorbus::testing
