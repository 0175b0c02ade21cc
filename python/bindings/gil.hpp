#pragma once

#include <nanobind/nanobind.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>

#include "keeper.hpp"
#include "tensorbus/timeout.hpp"

namespace tensorbus::python {

/// Host copies up to this size keep the GIL: winning it back could take far longer than they do.
inline constexpr std::size_t brief_copy_bytes = std::size_t{64} << 10;

inline constexpr Timeout no_wait = std::chrono::nanoseconds::zero();

/// Releases the GIL for a scope. Unlike `nanobind::gil_scoped_release`, it is safe in a daemon
/// thread that wakes while the interpreter ends.
class WithoutGil {
 public:
  WithoutGil() : state_(PyEval_SaveThread()) {}
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;
  ~WithoutGil();

 private:
  PyThreadState* state_;
};

/// The time that is left of a timeout.
class Countdown {
 public:
  explicit Countdown(Timeout timeout) : timeout_(timeout), start_(Clock::now()) {}

  Timeout left() const {
    if (!timeout_) return {};
    return std::max<std::chrono::nanoseconds>(*timeout_ - (Clock::now() - start_), {});
  }

 private:
  using Clock = std::chrono::steady_clock;

  Timeout timeout_;
  Clock::time_point start_;
};

/// Calls `attempt(Timeout)` without the GIL until its result is true or the time is up, and returns
/// that result. Python runs signal handlers only on the main thread, so that one waits in slices.
template <class Attempt>
auto wait_interruptibly(Timeout timeout, Attempt&& attempt) {
  constexpr std::chrono::nanoseconds slice = std::chrono::milliseconds(50);
  const Countdown countdown(timeout);
  for (Timeout left = timeout;; left = countdown.left()) {
    const bool last = (left && *left <= slice) || gettid() != getpid();
    auto result = [&] {
      const WithoutGil released;
      return attempt(last ? left : slice);
    }();
    if (result || last) return result;
    release_dropped_objects();
    if (PyErr_CheckSignals() < 0) throw nanobind::python_error();
  }
}

}  // namespace tensorbus::python
