#pragma once

// Unix sockets, all non-blocking: no peer can make a call here wait.

#include <poll.h>
#include <sys/types.h>

#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "memory/deadline.hpp"
#include "memory/process.hpp"

namespace tensorbus::detail {

/// A socket that keeps the bounds of packets.
Descriptor open_packet_socket();
std::pair<Descriptor, Descriptor> open_socket_pair();

enum class Transfer : std::uint8_t { done, not_yet, hung_up };

/// Throws `Error` if the descriptors cannot be sent.
Transfer send_packet(const Descriptor& socket, std::string_view bytes,
                     std::initializer_list<int> descriptors = {});

struct Packet {
  std::string bytes;
  std::vector<Descriptor> descriptors;
};

/// At the descriptor limit it throws `Error`, and the packet stays for a later call.
Transfer receive_packet(const Descriptor& socket, Packet& packet);

/// Waits until the socket has a packet or has hung up, and then receives.
Transfer await_packet(const Descriptor& socket, Packet& packet, Deadline& deadline);

/// `poll`, with a finer clock. It may return early.
void await_readable(std::span<pollfd> descriptors, Timeout timeout);

/// A bell is a socket pair on which one byte wakes the other side. Unlike a shared eventfd, it
/// gives that side no way to make the ringer block.
void ring_bell(const Descriptor& bell);
void drain_bell(const Descriptor& bell);

struct Credentials {
  pid_t pid = 0;  // 0 for a process in another PID namespace.
  uid_t user = 0;
  std::vector<gid_t> groups;
};
Credentials peer_of(const Descriptor& socket);

}  // namespace tensorbus::detail
