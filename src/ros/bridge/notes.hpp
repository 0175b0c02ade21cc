#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <mutex>
#include <string>
#include <utility>

#include "ros/bridge/bridge.hpp"

namespace tensorbus::bridge {

/// Tells the user of what happens, without a flood when it happens to every message.
class Notes {
 public:
  Notes(Report report, std::string subject)
      : report_(std::move(report)), subject_(std::move(subject)) {}

  void say(const std::string& text) const { report_(subject_ + ": " + text); }
  /// Says at most one text of each `kind` in ten seconds. Any thread may call it.
  void complain(const std::string& kind, const std::string& text);

 private:
  struct Complaint {
    std::chrono::steady_clock::time_point quiet_until;
    std::uint64_t held_back = 0;
  };

  Report report_;
  std::string subject_;
  std::mutex mutex_;
  std::map<std::string, Complaint> complaints_;
};

}  // namespace tensorbus::bridge
