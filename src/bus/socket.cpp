#include "bus/socket.hpp"

#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <cstring>

#include "bus/wire.hpp"

namespace tensorbus::detail {
namespace {

constexpr int socket_flags = SOCK_NONBLOCK | SOCK_CLOEXEC;
constexpr int call_flags = MSG_DONTWAIT | MSG_NOSIGNAL;
constexpr std::size_t most_descriptors = 2;
constexpr std::size_t longest_packet = std::size_t{128} << 10;

struct alignas(cmsghdr) Rights {
  std::array<char, CMSG_SPACE(most_descriptors * sizeof(int))> bytes{};
};

Transfer outcome_of_failure() {
  return errno == EAGAIN || errno == ENOBUFS || errno == ENOMEM ? Transfer::not_yet
                                                                : Transfer::hung_up;
}

}  // namespace

Descriptor open_packet_socket() {
  auto socket =
      Descriptor::open([] { return ::socket(AF_UNIX, SOCK_SEQPACKET | socket_flags, 0); });
  if (!socket) fail_system("open a socket");
  return socket;
}

std::pair<Descriptor, Descriptor> open_socket_pair() {
  std::array<int, 2> ends{};
  const NoFork no_fork;
  if (socketpair(AF_UNIX, SOCK_STREAM | socket_flags, 0, ends.data()) != 0) {
    fail_system("open a socket");
  }
  return {Descriptor(ends[0]), Descriptor(ends[1])};
}

Transfer send_packet(const Descriptor& socket, std::string_view bytes,
                     std::initializer_list<int> descriptors) {
  iovec body{const_cast<char*>(bytes.data()), bytes.size()};
  msghdr header{.msg_iov = &body, .msg_iovlen = 1};
  Rights rights;
  if (const std::size_t size = descriptors.size() * sizeof(int)) {
    header.msg_control = rights.bytes.data();
    header.msg_controllen = CMSG_SPACE(size);
    cmsghdr* part = CMSG_FIRSTHDR(&header);
    part->cmsg_level = SOL_SOCKET;
    part->cmsg_type = SCM_RIGHTS;
    part->cmsg_len = CMSG_LEN(size);
    std::memcpy(CMSG_DATA(part), descriptors.begin(), size);
  }
  if (sendmsg(socket.get(), &header, call_flags) >= 0) return Transfer::done;
  if (errno == EPIPE || errno == ECONNRESET || errno == ENOTCONN) return Transfer::hung_up;
  if (outcome_of_failure() == Transfer::not_yet) return Transfer::not_yet;
  fail_system("pass memory to a peer");
}

Transfer receive_packet(const Descriptor& socket, Packet& packet) {
  // Peeking, since at the descriptor limit a real read succeeds and loses the descriptors.
  const ssize_t size = recv(socket.get(), nullptr, 0, call_flags | MSG_PEEK | MSG_TRUNC);
  if (size <= 0) return size == 0 ? Transfer::hung_up : outcome_of_failure();
  if (static_cast<std::size_t>(size) > longest_packet) fail<Malformed>("a packet is too long");
  packet.bytes.resize(size);
  packet.descriptors.clear();

  iovec body{packet.bytes.data(), packet.bytes.size()};
  Rights rights;
  msghdr header{.msg_iov = &body,
                .msg_iovlen = 1,
                .msg_control = rights.bytes.data(),
                .msg_controllen = rights.bytes.size()};
  const NoFork no_fork;
  if (recvmsg(socket.get(), &header, call_flags | MSG_PEEK | MSG_CMSG_CLOEXEC) < 0) {
    return outcome_of_failure();
  }
  if (const cmsghdr* part = CMSG_FIRSTHDR(&header); part && part->cmsg_type == SCM_RIGHTS) {
    for (std::size_t at = 0; CMSG_LEN(at) < part->cmsg_len; at += sizeof(int)) {
      int fd = -1;
      std::memcpy(&fd, CMSG_DATA(part) + at, sizeof fd);
      packet.descriptors.emplace_back(fd);
    }
  }
  if (header.msg_flags & MSG_CTRUNC) {
    if (packet.descriptors.size() == most_descriptors) fail<Malformed>("too many descriptors");
    errno = EMFILE;
    fail_system("take a peer's memory");
  }
  recv(socket.get(), nullptr, 0, call_flags);
  return Transfer::done;
}

Transfer await_packet(const Descriptor& socket, Packet& packet, Deadline& deadline) {
  while (true) {
    const Transfer outcome = receive_packet(socket, packet);
    if (outcome != Transfer::not_yet || deadline.has_passed()) return outcome;
    pollfd awaited{socket.get(), POLLIN, 0};
    await_readable({&awaited, 1}, deadline.remaining());
  }
}

void await_readable(std::span<pollfd> descriptors, Timeout timeout) {
  const timespec limit = to_timespec(timeout);
  if (ppoll(descriptors.data(), descriptors.size(), timeout ? &limit : nullptr, nullptr) < 0 &&
      errno != EINTR) {
    fail_system("wait");
  }
}

// If the socket is full or closed, its other end has been woken already.
void ring_bell(const Descriptor& bell) { send(bell.get(), "", 1, call_flags); }

void drain_bell(const Descriptor& bell) {
  std::array<char, 1024> rings;
  recv(bell.get(), rings.data(), rings.size(), call_flags);
}

Credentials peer_of(const Descriptor& socket) {
  ucred peer{};
  socklen_t size = sizeof peer;
  if (getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0) {
    fail_system("learn who a peer is");
  }
  size = 0;
  getsockopt(socket.get(), SOL_SOCKET, SO_PEERGROUPS, nullptr, &size);
  std::vector<gid_t> groups(size / sizeof(gid_t));
  if (getsockopt(socket.get(), SOL_SOCKET, SO_PEERGROUPS, groups.data(), &size) != 0)
    groups.clear();
  groups.push_back(peer.gid);
  return {peer.pid, peer.uid, std::move(groups)};
}

}  // namespace tensorbus::detail
