#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "ros/types.hpp"

namespace tensorbus::bridge {

/// What other processes' publishers of a topic are like, learnt without subscribing.
class Sources {
 public:
  explicit Sources(std::string topic) : topic_(std::move(topic)) {}

  /// Looks twice a second, and at once if the number of `connected` publishers has changed. It asks
  /// them only when they have changed, or while none has shown what it publishes.
  void update(std::size_t connected);

  /// Whether one of them keeps its last message.
  bool latched() const { return latched_; }
  /// The type that suits their messages, once there has been one.
  std::optional<ros::Type> type() const { return type_; }

 private:
  std::string topic_;
  std::size_t connected_ = 0;
  std::chrono::steady_clock::time_point next_look_;
  std::vector<std::uint64_t> ids_;
  bool awaits_message_ = false;
  bool latched_ = false;
  std::optional<ros::Type> type_;
};

}  // namespace tensorbus::bridge
