#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "memory/deadline.hpp"
#include "serve/stamps.hpp"
#include "tensorbus/server.hpp"

namespace tensorbus::detail {

/// Gathers the messages of a run: one of each topic, paired in turn or by stamp; or for a batch,
/// one of each topic that is in time.
class Matcher {
 public:
  /// Messages are brought to `device`, if there is one.
  Matcher(const ServerOptions& options, std::optional<Device> device);

  /// True once a run's messages are there. Throws as `Subscriber::receive` does.
  bool wait(Deadline& deadline, const Stream& stream);
  /// Whether that run has a message of this topic.
  bool has(std::size_t topic) const { return !sources_[topic].waiting.empty(); }
  Message take(std::size_t topic);
  /// The message last taken: "message 7 of 'camera'".
  std::string describe_taken(std::size_t topic) const;

  std::size_t size() const { return sources_.size(); }
  void add_counts(ServerStats& stats) const;
  void close() noexcept;

 private:
  using Clock = Deadline::Clock;

  struct Source {
    Subscriber subscriber;
    std::deque<Message> waiting;
    std::uint64_t taken = 0;
  };

  bool is_complete();
  bool wants_more(std::size_t topic) const;
  bool receive(std::size_t topic, Timeout timeout, const Stream& stream);
  void unblock();
  void give_up(std::size_t topic, std::size_t count);
  void pop(std::size_t topic);

  Delivery delivery_;
  std::optional<std::uint64_t> tolerance_;
  std::optional<std::chrono::nanoseconds> batch_wait_;
  std::size_t window_;  // How many messages of a topic may wait here.
  std::deque<Source> sources_;
  std::vector<Stamps> stamps_;     // Of each source's `waiting`.
  std::optional<Deadline> batch_;  // When the batch that has begun must run.
  std::vector<Subscriber*> watched_;
  std::vector<std::size_t> watched_topics_, chosen_;
  // Relaxed: they are only read as figures.
  std::atomic<std::uint64_t> replaced_{0}, unmatched_{0}, waiting_{0};
};

}  // namespace tensorbus::detail
