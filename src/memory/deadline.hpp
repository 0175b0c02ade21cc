#pragma once

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <ctime>
#include <mutex>

#include "tensorbus/timeout.hpp"

namespace tensorbus::detail {

/// The end of a timeout. Its clock starts at the first question, so that a call which does not have
/// to wait never reads the time.
class Deadline {
 public:
  using Clock = std::chrono::steady_clock;

  explicit Deadline(Timeout timeout) : timeout_(timeout.value_or(Clock::duration::max())) {}

  /// No value if there is no limit; never negative.
  Timeout remaining() {
    // Such a long one would overflow the clock.
    if (timeout_ > std::chrono::years(100)) return {};
    if (timeout_.count() <= 0) return Clock::duration::zero();
    const auto now = Clock::now();
    if (end_ == Clock::time_point{}) end_ = now + timeout_;
    return std::max(end_ - now, Clock::duration::zero());
  }
  bool has_passed() { return remaining() == Clock::duration::zero(); }

  /// Waits until `done()`, and returns false if the time ran out first.
  template <class Done>
  bool wait(std::condition_variable& changed, std::unique_lock<std::mutex>& lock, Done done) {
    if (const Timeout left = remaining()) return changed.wait_for(lock, *left, done);
    changed.wait(lock, done);
    return true;
  }

 private:
  Clock::duration timeout_;
  Clock::time_point end_;
};

inline timespec to_timespec(Timeout timeout) {
  constexpr std::int64_t ns_per_second = 1'000'000'000;
  const std::int64_t ns = timeout ? timeout->count() : 0;
  return {ns / ns_per_second, ns % ns_per_second};
}

}  // namespace tensorbus::detail
