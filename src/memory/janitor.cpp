#include "memory/janitor.hpp"

#include <condition_variable>
#include <cstdlib>
#include <deque>
#include <mutex>

#include "memory/process.hpp"
#include "tensorbus/error.hpp"

namespace tensorbus::detail {
namespace {

class Janitor {
 public:
  void add(std::function<void()>& chore) {
    const std::lock_guard lock(mutex_);
    if (!started_) {
      start_thread("tensorbus-unmap", [this] { run(); });
      started_ = true;
      // The driver must not shut down under a chore.
      std::atexit([] { per_process<Janitor>().retire(); });
    }
    chores_.push_back(std::move(chore));
    changed_.notify_all();
  }

 private:
  void retire() {
    std::unique_lock lock(mutex_);
    retired_ = true;
    changed_.wait_for(lock, std::chrono::seconds(10), [&] { return !is_busy_; });
  }

  void run() {
    std::unique_lock lock(mutex_);
    while (true) {
      changed_.wait(lock, [&] { return !chores_.empty() && !retired_; });
      std::function<void()> chore = std::move(chores_.front());
      chores_.pop_front();
      is_busy_ = true;
      lock.unlock();
      std::exchange(chore, nullptr)();
      lock.lock();
      is_busy_ = false;
      changed_.notify_all();
    }
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::function<void()>> chores_;
  bool started_ = false;
  bool is_busy_ = false;
  bool retired_ = false;
};

}  // namespace

void leave_to_janitor(std::function<void()> chore) noexcept {
  try {
    per_process<Janitor>().add(chore);
  } catch (const Error&) {
    chore();  // No thread can be had, and waiting is better than a leak.
  }
}

}  // namespace tensorbus::detail
