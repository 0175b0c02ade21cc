#pragma once

// This machine's IPv4 interfaces, and this process's sockets on them.

#include <set>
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

/// The descriptors of this process's UDP sockets.
std::set<int> udp_sockets();

/// Makes the kernel drop what reaches `socket` by any other interface.
void accept_only(int socket, const std::vector<Interface>& interfaces);

}  // namespace tensorbus::bridge
