#include "memory/completions.hpp"

#include <sys/prctl.h>

#include <atomic>
#include <cstdlib>
#include <thread>
#include <vector>

#include "memory/process.hpp"

namespace tensorbus::detail {
namespace {

using namespace std::chrono_literals;
using Clock = Deadline::Clock;

// Short work is caught by polling. Longer work costs naps of a 32nd of the time waited so far,
// which bounds both the processor time and the delay added.
constexpr auto poll_without_naps = 250us;
constexpr auto longest_nap = 1ms;
constexpr auto wait_at_exit = 10s;

class Completions {
 public:
  void watch(std::function<bool()> try_finish) {
    {
      const std::lock_guard lock(mutex_);
      if (!started_) start();
      arrived_.push_back({++issued_, std::move(try_finish)});
      has_arrivals_.store(true, std::memory_order_relaxed);
    }
    work_.notify_one();
  }

  bool await(Deadline& deadline, const std::function<bool()>& is_enough) {
    std::unique_lock lock(mutex_);
    for (const std::uint64_t last = issued_; finished_through_ < last;) {
      if (deadline.has_passed()) return false;
      progress_.wait_for(lock, 1ms);
      lock.unlock();
      if (is_enough && is_enough()) return true;
      lock.lock();
    }
    return true;
  }

 private:
  struct Watched {
    std::uint64_t number;
    std::function<bool()> try_finish;
  };

  void start() {
    start_thread("tensorbus-gpu", [this] { run(); });
    started_ = true;
    // What was published must be delivered. Registered after the driver's own handlers, this runs
    // before them.
    std::atexit([] {
      Deadline deadline(wait_at_exit);
      await_completions(deadline);
    });
  }

  // Sleeps for `nap`, or for good if nothing is being watched, unless more arrives.
  bool take_arrivals(std::vector<Watched>& watched, Clock::duration nap) {
    std::unique_lock lock(mutex_);
    const auto has_arrivals = [&] { return !arrived_.empty(); };
    if (watched.empty()) {
      work_.wait(lock, has_arrivals);
    } else if (!work_.wait_for(lock, nap, has_arrivals)) {
      return false;
    }
    for (Watched& arrival : arrived_) watched.push_back(std::move(arrival));
    last_taken_ = issued_;
    arrived_.clear();
    has_arrivals_.store(false, std::memory_order_relaxed);
    return true;
  }

  void run() {
    prctl(PR_SET_TIMERSLACK, 1000);  // The default would add 50 µs to each nap.
    std::vector<Watched> watched;
    Clock::time_point last_change;
    while (true) {
      const auto waited = Clock::now() - last_change;
      if (watched.empty() || waited > poll_without_naps ||
          has_arrivals_.load(std::memory_order_relaxed)) {
        const auto nap = std::min<Clock::duration>(waited / 32, longest_nap);
        if (take_arrivals(watched, nap)) last_change = Clock::now();
      }
      if (std::erase_if(watched, [](Watched& one) { return one.try_finish(); }) == 0) {
        std::this_thread::yield();
        continue;
      }
      last_change = Clock::now();
      const std::lock_guard lock(mutex_);
      finished_through_ = watched.empty() ? last_taken_ : watched.front().number - 1;
      progress_.notify_all();
    }
  }

  std::mutex mutex_;
  std::condition_variable work_;
  std::condition_variable progress_;
  std::vector<Watched> arrived_;
  std::atomic<bool> has_arrivals_{false};  // Relaxed: a hint to take the mutex.
  std::uint64_t issued_ = 0;
  std::uint64_t last_taken_ = 0;
  std::uint64_t finished_through_ = 0;
  bool started_ = false;
};

}  // namespace

void watch_completion(std::function<bool()> try_finish) {
  per_process<Completions>().watch(std::move(try_finish));
}

bool await_completions(Deadline& deadline, const std::function<bool()>& is_enough) {
  return per_process<Completions>().await(deadline, is_enough);
}

}  // namespace tensorbus::detail
