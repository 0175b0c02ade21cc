#pragma once

// This machine's IPv4 interfaces.

#include <string>
#include <vector>

namespace tensorbus::bridge {

struct Interface {
  std::string name;
  std::string address;
  unsigned index = 0;
  bool is_loopback = false;
  bool is_link_local = false;

  friend bool operator==(const Interface&, const Interface&) = default;
};

/// Those that are up, once for each of their addresses.
std::vector<Interface> list_interfaces();

/// The dotted address of a host. Throws `ArgumentError` or, if a name cannot be looked up, `Error`.
std::string resolve(const std::string& host);

/// This machine's address on the way to `address`, or nothing if there is no way. Sends nothing.
std::string source_address_for(const std::string& address);

}  // namespace tensorbus::bridge
