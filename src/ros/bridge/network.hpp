#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "ros/bridge/bridge.hpp"
#include "ros/bridge/interfaces.hpp"

namespace tensorbus::bridge {

/// How far the bridge reaches, from the options and the environment.
struct Network {
  /// Throws `ArgumentError` for a wrong option or variable. Opens nothing.
  explicit Network(const NetworkOptions& options);

  std::uint32_t domain = 0;
  /// For Cyclone: ours, and then that of CYCLONEDDS_URI, which overrides it.
  std::string configuration;
  /// The interfaces that packets may come by; empty for all.
  std::vector<Interface> accepted;
  /// For the user: "on this machine only".
  std::string description;
};

/// A variable of the environment, without the spaces around it; empty if it is not set.
std::string variable(const char* name);

}  // namespace tensorbus::bridge
