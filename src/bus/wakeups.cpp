#include "bus/wakeups.hpp"

#include <poll.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

#include <array>

#include "bus/socket.hpp"

namespace tensorbus::detail {

Wakeups::Wakeups() {
  epoll_ = Descriptor::open([] { return epoll_create1(EPOLL_CLOEXEC); });
  if (epoll_) nudges_ = Descriptor::open([] { return eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK); });
  if (!nudges_) fail_system("create a subscriber's wake-up descriptors");
  add(nudges_);
}

// Edge-triggered, so that a ring counts without being read.
void Wakeups::add(const Descriptor& bell) {
  epoll_event event{EPOLLIN | EPOLLET, {}};
  if (epoll_ctl(fd(), EPOLL_CTL_ADD, bell.get(), &event) != 0) fail_system("watch a publisher");
}

void Wakeups::remove(const Descriptor& bell) {
  epoll_ctl(fd(), EPOLL_CTL_DEL, bell.get(), nullptr);
}

void Wakeups::nudge() { eventfd_write(nudges_.get(), 1); }

void Wakeups::wait(Timeout timeout) {
  using namespace std::chrono;
  // epoll counts whole milliseconds, so the last fraction of one is slept with ppoll.
  if (timeout && *timeout > 0ns && *timeout < 1ms) {
    pollfd self{fd(), POLLIN, 0};
    await_readable({&self, 1}, timeout);
  }
  int wait_ms =
      timeout ? static_cast<int>(floor<milliseconds>(std::min<nanoseconds>(*timeout, 1h)).count())
              : -1;
  std::array<epoll_event, 64> events;
  while (epoll_wait(fd(), events.data(), events.size(), wait_ms) == std::ssize(events)) wait_ms = 0;
}

}  // namespace tensorbus::detail
