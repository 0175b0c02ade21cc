#include "ros/bridge/interfaces.hpp"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>
#include <unistd.h>

#include <array>
#include <cstring>
#include <memory>

#include "tensor/text.hpp"
#include "tensorbus/error.hpp"

namespace tensorbus::bridge {
namespace {

using detail::fail;
using detail::quote;

std::string dotted(const void* socket_address) {
  std::array<char, INET_ADDRSTRLEN> text{};
  inet_ntop(AF_INET, &static_cast<const sockaddr_in*>(socket_address)->sin_addr, text.data(),
            text.size());
  return text.data();
}

}  // namespace

std::vector<Interface> list_interfaces() {
  ifaddrs* first = nullptr;
  if (getifaddrs(&first) != 0) fail<Error>("cannot list the interfaces: ", std::strerror(errno));
  const std::unique_ptr<ifaddrs, decltype(&freeifaddrs)> owner(first, &freeifaddrs);
  std::vector<Interface> found;
  for (const ifaddrs* one = first; one; one = one->ifa_next) {
    if (!one->ifa_addr || one->ifa_addr->sa_family != AF_INET || !(one->ifa_flags & IFF_UP))
      continue;
    const std::string address = dotted(one->ifa_addr);
    found.push_back({.name = one->ifa_name,
                     .address = address,
                     .index = if_nametoindex(one->ifa_name),
                     .is_loopback = (one->ifa_flags & IFF_LOOPBACK) != 0,
                     .is_link_local = address.starts_with("169.254.")});
  }
  return found;
}

std::string resolve(const std::string& host) {
  const auto holds_only = [&host](const char* allowed) {
    return host.find_first_not_of(allowed) == std::string::npos;
  };
  in_addr parsed{};
  if (inet_pton(AF_INET, host.c_str(), &parsed) == 1) return host;
  // The resolver would take "10.1" for 10.0.0.1, and "010.0.0.1" for 8.0.0.1.
  if (holds_only("0123456789.") ||
      !holds_only("0123456789.-_abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ")) {
    fail<ArgumentError>("a peer is a host name or an IPv4 address, not ", quote(host));
  }
  const addrinfo wanted{.ai_family = AF_INET, .ai_socktype = SOCK_DGRAM};
  addrinfo* found = nullptr;
  if (const int error = getaddrinfo(host.c_str(), nullptr, &wanted, &found)) {
    fail<Error>("cannot find the address of the peer ", quote(host), ": ", gai_strerror(error));
  }
  const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> owner(found, &freeaddrinfo);
  return dotted(found->ai_addr);
}

std::string source_address_for(const std::string& address) {
  sockaddr_in place{.sin_family = AF_INET, .sin_port = htons(7400)};
  inet_pton(AF_INET, address.c_str(), &place.sin_addr);
  auto* const generic = reinterpret_cast<sockaddr*>(&place);
  socklen_t size = sizeof place;
  const int probe = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
  const bool found = connect(probe, generic, size) == 0 && getsockname(probe, generic, &size) == 0;
  close(probe);
  return found ? dotted(&place) : "";
}

}  // namespace tensorbus::bridge
