#include "tensorbus/subscriber.hpp"

#include <poll.h>

#include "bus/subscriber_core.hpp"
#include "memory/processor.hpp"

namespace tensorbus {

using detail::Deadline;
using detail::SubscriberCore;

Subscriber::Subscriber(std::string_view topic, const SubscriberOptions& options)
    : core_(std::make_shared<SubscriberCore>(topic, options)) {
  try {
    core_->start();
  } catch (...) {
    core_->close();
    throw;
  }
}

Subscriber& Subscriber::operator=(Subscriber&& other) noexcept {
  if (this != &other) {
    detail::let_go(core_);
    core_ = std::move(other.core_);
  }
  return *this;
}

Subscriber::~Subscriber() { detail::let_go(core_); }

SubscriberCore& Subscriber::core() const { return detail::usable(core_); }

std::optional<Message> Subscriber::receive(Timeout timeout, const Stream& stream) {
  Deadline deadline(timeout);
  return core().receive(deadline, stream);
}

int Subscriber::fileno() { return core().fileno(); }
SubscriberStats Subscriber::stats() const { return core().stats(); }
std::size_t Subscriber::publisher_count() const { return core().publisher_count(); }
const std::string& Subscriber::topic() const { return (core_ ? *core_ : core()).topic(); }
bool Subscriber::closed() const { return !core_ || core_->closed(); }

void Subscriber::close() noexcept {
  if (core_ && !core_->is_inherited()) core_->close();
}

std::optional<std::size_t> wait_any(std::span<Subscriber* const> subscribers, Timeout timeout) {
  if (subscribers.empty()) throw ArgumentError("wait_any needs at least one subscriber");
  const auto find_oldest = [&] {
    std::optional<std::size_t> oldest;
    std::int64_t earliest = 0;
    for (std::size_t i = 0; i < subscribers.size(); ++i) {
      const auto sent_ns = subscribers[i]->core().peek();
      if (!sent_ns || (oldest && *sent_ns >= earliest)) continue;
      oldest = i;
      earliest = *sent_ns;
    }
    return oldest;
  };

  Deadline deadline(timeout);
  std::chrono::nanoseconds allowed{0};
  for (const Subscriber* one : subscribers) allowed = std::max(allowed, one->core().spin_left());
  if (const Timeout left = deadline.remaining()) allowed = std::min(allowed, *left);
  for (Deadline spin(allowed);; detail::relax()) {
    if (const auto oldest = find_oldest()) return oldest;
    if (spin.has_passed()) break;
  }
  for (const Subscriber* one : subscribers) one->core().spend_spin(allowed);
  if (deadline.has_passed()) return {};

  const auto stop = [](SubscriberCore* core) { core->stop_polling(); };
  std::vector<std::unique_ptr<SubscriberCore, decltype(stop)>> polled;
  std::vector<pollfd> descriptors;
  for (const Subscriber* one : subscribers) {
    descriptors.push_back({one->core().start_polling(), POLLIN, 0});
    polled.emplace_back(&one->core());
  }
  while (true) {
    detail::await_readable(descriptors, deadline.remaining());
    if (const auto oldest = find_oldest(); oldest || deadline.has_passed()) return oldest;
    for (std::size_t i = 0; i < polled.size(); ++i) {
      if (descriptors[i].revents) polled[i]->refresh_polling();
    }
  }
}

}  // namespace tensorbus
