#include "cli/play_pace.hpp"

#include <unistd.h>

#include <algorithm>
#include <cstdio>

#include "cli/interrupt.hpp"

namespace tensorbus::cli {

using namespace std::chrono_literals;

Pace::Pace(double rate, std::uint64_t duration_ns, bool always_show)
    : rate_(rate),
      duration_ns_(duration_ns),
      on_terminal_(::isatty(STDERR_FILENO) != 0),
      shows_progress_(always_show || on_terminal_) {}

Pace::Clock::duration Pace::scaled(double recorded_ns) const {
  constexpr double decades = 1e18;  // Far enough, and short of any overflow.
  return std::chrono::nanoseconds(
      static_cast<std::int64_t>(std::min(recorded_ns / rate_, decades)));
}

bool Pace::await(std::uint64_t log_time) {
  if (!start_) start_ = Clock::now();
  if (messages_ == 0) first_log_time_ = log_time;
  position_ns_ = std::max(position_ns_, log_time - std::min(log_time, first_log_time_));
  const Clock::time_point due = *start_ + scaled(static_cast<double>(position_ns_));
  // A hiccup is made up for. After a stall, the missed turns would come in a burst.
  constexpr auto longest_hiccup = 250ms;
  if (const auto late = Clock::now() - due; late > longest_hiccup) *start_ += late;

  do {
    if (shows_progress_) show_progress(Clock::now());
    if (!sleep_until(shows_progress_ ? std::min(due, next_progress_) : due)) return false;
  } while (Clock::now() < due);
  ++messages_;
  return true;
}

void Pace::rewind() {
  constexpr double usual_gap_ns = 1e8;
  const auto played = static_cast<double>(position_ns_);
  const double gap = played > 0 ? played / static_cast<double>(messages_ - 1) : usual_gap_ns;
  if (start_) *start_ += scaled(played + gap);
  position_ns_ = 0;
  messages_ = 0;
}

void Pace::show_progress(Clock::time_point now) {
  if (now < next_progress_) return;
  next_progress_ = now + (on_terminal_ ? 200ms : 1s);
  const std::chrono::duration<double> running = std::max(now - *start_, Clock::duration::zero());
  const double limit = static_cast<double>(position_ns_) / 1e9;
  const double position = running.count() > 0 ? std::min(running.count() * rate_, limit) : 0;
  std::fprintf(stderr, "%stensorbus: %.1f of %.1f s, %llu messages%s", on_terminal_ ? "\r" : "",
               position, static_cast<double>(duration_ns_) / 1e9,
               static_cast<unsigned long long>(messages_), on_terminal_ ? "\033[K" : "\n");
  line_is_open_ = on_terminal_;
}

void Pace::clear_progress() {
  if (line_is_open_) std::fputs("\r\033[K", stderr);
  line_is_open_ = false;
}

}  // namespace tensorbus::cli
