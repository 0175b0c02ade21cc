#pragma once

#include <cstdint>

#include "ros/bridge/route.hpp"

namespace tensorbus::bridge {

/// Keeps two bridges on one bus from carrying a topic in opposite directions. A bridge knows only
/// its own messages, so those two would pass each other's round for ever.
class Claims {
 public:
  Claims();
  Claims(const Claims&) = delete;
  Claims& operator=(const Claims&) = delete;
  ~Claims();

  /// Holds until this is destroyed, or the process ends. Throws `Error` if it would make a loop.
  void add(const Route& route, std::uint32_t domain);

 private:
  int folder_;
};

}  // namespace tensorbus::bridge
