#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "tensorbus/subscriber.hpp"

namespace tensorbus::cli {

/// Receives topics on a thread of its own, so that a message's time of arrival does not depend on
/// the disk. Messages wait where their publishers wrote them, up to `buffer_bytes`.
class Intake {
 public:
  using Clock = std::chrono::steady_clock;

  struct Options {
    Delivery delivery = Delivery::latest;
    std::size_t buffer_bytes = 0;
    std::optional<std::uint64_t> count;
  };
  struct Arrival {
    Message message;
    std::size_t topic;
    std::uint64_t time_ns;  // Since 1970. It always rises, even if the system's clock is set back.
  };

  /// A topic that is named twice is received once. When `stop` is set, it receives what has been
  /// published by then, and no more.
  Intake(const std::vector<std::string>& names, const Options& options, std::atomic<bool>& stop);
  ~Intake();

  std::vector<std::string> topics() const;
  /// Nothing at `deadline`, or once all has been taken.
  std::optional<Arrival> take(Clock::time_point deadline);
  /// It has stopped, and nothing is left to take. Throws `Error` if a failure stopped it.
  bool has_ended() const;
  /// By topic: the messages that were dropped, here or by the bus.
  std::vector<std::uint64_t> missed() const;

 private:
  void receive_all();
  /// False if no message was added.
  bool receive_from(std::size_t topic);
  std::uint64_t received() const;
  bool has_room_for(std::size_t bytes) const;

  const Options options_;
  std::vector<Subscriber> subscribers_;
  const Clock::duration clock_offset_;
  std::uint64_t last_time_ns_ = 0;
  std::atomic<bool>& stop_;

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Arrival> waiting_;
  std::size_t waiting_bytes_ = 0;
  std::vector<std::uint64_t> dropped_here_;
  std::vector<std::uint64_t> dropped_by_bus_;
  bool ended_ = false;
  bool abandoned_ = false;
  std::optional<std::string> failure_;

  std::thread thread_;
};

}  // namespace tensorbus::cli
