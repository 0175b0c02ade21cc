#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "bus/endpoint.hpp"
#include "bus/inlet.hpp"
#include "bus/latency.hpp"
#include "bus/wakeups.hpp"
#include "tensorbus/subscriber.hpp"

namespace tensorbus::detail {

/// The state behind a `Subscriber`. subscriber_core.cpp has waiting and taking;
/// subscriber_peers.cpp has the publishers' coming and going.
class SubscriberCore final : public Endpoint {
 public:
  SubscriberCore(std::string_view topic, const SubscriberOptions& options);
  void start();

  std::optional<Message> receive(Deadline& deadline, const Stream& stream);

  /// When the next message was sent; the earliest time if `receive` has an error to throw.
  std::optional<std::int64_t> peek();
  /// Of the time to poll after the last message.
  std::chrono::nanoseconds spin_left() const;
  void spend_spin(std::chrono::nanoseconds time);
  /// Until `stop_polling`, keeps the returned descriptor readable whenever `peek` has a value.
  int start_polling();
  void stop_polling();
  /// Makes the descriptor unreadable again after a wake-up that brought nothing.
  void refresh_polling();
  int fileno();

  SubscriberStats stats();
  std::size_t publisher_count() const;
  void close() noexcept;

 private:
  using Lock = std::unique_lock<std::mutex>;
  struct Next {
    Inlet* inlet = nullptr;
    std::int64_t sent_ns = 0;
  };

  Next find_next();
  bool is_ready();
  void nudge();
  void request_wakeups();
  void sleep(Lock& lock, Deadline& deadline);
  void settle();
  Ref<Lease> try_take(Lock& lock, Deadline& deadline, const Stream& stream);
  Ref<Lease> wait_and_take(Lock& lock, Deadline& deadline, const Stream& stream);
  bool is_at_quota(const Inlet& inlet) const;
  bool await_quota(Lock& lock, Inlet& inlet, Deadline& deadline);
  void find_device(Lock& lock, Inlet& inlet);

  void remove(Inlet& inlet);
  void cut_off(Inlet& inlet, const Malformed& error);
  void tidy_ended();
  void attend_to(Inlet& inlet);
  SubscriberStats current_stats();
  void on_call(Descriptor& socket, const Control& control, Packet& packet) override;
  bool on_link_event(int fd) override;
  void on_tick() override;
  void find_missed_peers(const Folder& folder) override;
  void on_problem(const std::string& problem) override;
  std::string status() override;

  const SubscriberOptions options_;
  const std::shared_ptr<HeldCount> held_ = std::make_shared<HeldCount>(0);
  Wakeups wakeups_;

  std::vector<std::shared_ptr<Inlet>> inlets_;  // Oldest first.
  std::chrono::nanoseconds spin_left_ = options_.spin;
  std::size_t sleepers_ = 0;
  Inlet* slept_on_ = nullptr;  // By one of the sleepers, which keeps it alive.
  std::size_t pollers_ = 0;
  bool has_fileno_ = false;
  std::string problem_;  // For the next `receive` to throw.

  SubscriberStats stats_;  // Its drops are only those that no inlet counts.
  LatencyCounts latency_;
};

}  // namespace tensorbus::detail
