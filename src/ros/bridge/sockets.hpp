#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "ros/bridge/interfaces.hpp"

namespace tensorbus::bridge {

/// Cyclone's UDP sockets. It listens on every address, whichever interfaces it is told to use, and
/// does not notice what the kernel drops.
class Sockets {
 public:
  /// Make it before Cyclone starts. `accepted` is empty for all interfaces.
  explicit Sockets(std::vector<Interface> accepted);

  /// Takes the sockets opened since, and has the kernel drop what comes by other interfaces.
  void adopt();
  /// An interface that was unplugged, or a tunnel, comes back under another number.
  void follow_interfaces();
  /// What to tell the user, if packets were lost for want of room since the last call.
  std::optional<std::string> overflow();

 private:
  void filter() const;

  std::vector<Interface> accepted_;
  std::set<int> sockets_;
  std::uint64_t drops_ = 0;
};

}  // namespace tensorbus::bridge
