#pragma once

#include <chrono>
#include <cstdint>
#include <optional>

namespace tensorbus::cli {

/// Turns a recording's log times into moments to publish at, and shows how far it has come.
class Pace {
 public:
  /// Progress is shown on a terminal, and elsewhere if `always_show`.
  Pace(double rate, std::uint64_t duration_ns, bool always_show);
  Pace(const Pace&) = delete;
  Pace& operator=(const Pace&) = delete;
  ~Pace() { clear_progress(); }

  /// Sleeps until a message is due. False if a signal has come.
  bool await(std::uint64_t log_time);
  /// The next message is the first again, and follows the last as messages do on average.
  void rewind();
  /// Call it before other output.
  void clear_progress();

 private:
  using Clock = std::chrono::steady_clock;

  Clock::duration scaled(double recorded_ns) const;
  void show_progress(Clock::time_point now);

  const double rate_;
  const std::uint64_t duration_ns_;
  const bool on_terminal_;
  const bool shows_progress_;
  std::optional<Clock::time_point> start_;  // When this round's first message is due.
  std::uint64_t first_log_time_ = 0;
  std::uint64_t position_ns_ = 0;
  std::uint64_t messages_ = 0;  // Of this round.
  Clock::time_point next_progress_;
  bool line_is_open_ = false;
};

}  // namespace tensorbus::cli
