#include "ros/bridge/notes.hpp"

namespace tensorbus::bridge {

void Notes::complain(const std::string& kind, const std::string& text) {
  const auto now = std::chrono::steady_clock::now();
  const std::lock_guard lock(mutex_);
  Complaint& complaint = complaints_[kind];
  if (now < complaint.quiet_until) {
    ++complaint.held_back;
    return;
  }
  complaint.quiet_until = now + std::chrono::seconds(10);
  const std::uint64_t others = std::exchange(complaint.held_back, 0);
  say(others == 0 ? text : text + " (and " + std::to_string(others) + " more like it)");
}

}  // namespace tensorbus::bridge
