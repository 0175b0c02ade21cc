#pragma once

#include "memory/process.hpp"
#include "tensorbus/timeout.hpp"

namespace tensorbus::detail {

/// Where a subscriber sleeps: one descriptor that any of its publishers' bells makes readable.
/// Each ring wakes one sleeper, once.
class Wakeups {
 public:
  Wakeups();

  void add(const Descriptor& bell);
  void remove(const Descriptor& bell);
  /// A ring from within this process.
  void nudge();
  /// Sleeps until a ring, and uses up those that have come. It may return early.
  void wait(Timeout timeout);

  int fd() const { return epoll_.get(); }

 private:
  Descriptor epoll_;
  Descriptor nudges_;
};

}  // namespace tensorbus::detail
