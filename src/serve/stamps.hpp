#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <span>
#include <vector>

namespace tensorbus::detail {

/// The stamps of one topic's waiting messages, in the order of their coming. They need not rise.
class Stamps {
 public:
  struct Stamp {
    /// How often the clock had started again, as when a recording loops, since the last match.
    std::int64_t lap = 0;
    std::int64_t ns = 0;
    friend auto operator<=>(const Stamp&, const Stamp&) = default;
  };

  void push(std::int64_t ns);
  void pop() { waiting_.pop_front(); }
  /// The oldest is part of a match, so every topic is in the same lap there.
  void start_lap_at_oldest();

  const std::deque<Stamp>& waiting() const { return waiting_; }
  bool empty() const { return waiting_.empty(); }

 private:
  std::deque<Stamp> waiting_;
  Stamp lap_start_;
  std::optional<std::int64_t> last_;
};

/// Finds a stamp of each topic within `tolerance` of the first topic's, and puts their positions in
/// `chosen`. Of several such sets it takes the tightest.
bool find_match(std::span<const Stamps> topics, std::uint64_t tolerance,
                std::vector<std::size_t>& chosen);

/// Whether another topic has gone past the oldest stamp of `topic` without a partner for it.
bool is_passed_over(std::span<const Stamps> topics, std::size_t topic, std::uint64_t tolerance);

}  // namespace tensorbus::detail
