#pragma once

#include <chrono>
#include <functional>

namespace tensorbus::cli {

/// Takes over Ctrl-C and SIGTERM. Call it before any thread is started.
///
/// While no `OnInterrupt` lives, a signal ends the process at once. So does a second signal.
void watch_signals();

/// While it lives, the first signal calls `stop` on another thread. One at a time.
class OnInterrupt {
 public:
  explicit OnInterrupt(std::function<void()> stop);
  OnInterrupt(const OnInterrupt&) = delete;
  OnInterrupt& operator=(const OnInterrupt&) = delete;
  ~OnInterrupt();
};

/// False if a signal has come, before or during the sleep.
bool sleep_until(std::chrono::steady_clock::time_point time);

}  // namespace tensorbus::cli
