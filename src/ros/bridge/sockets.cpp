#include "ros/bridge/sockets.hpp"

#include <linux/filter.h>
#include <linux/sock_diag.h>
#include <net/if.h>
#include <netinet/in.h>

#include <array>
#include <cstring>
#include <filesystem>
#include <utility>

#include "tensor/text.hpp"
#include "tensorbus/error.hpp"

namespace tensorbus::bridge {
namespace {

constexpr std::size_t advised_buffer = std::size_t{32} << 20;

std::set<int> udp_sockets() {
  std::set<int> found;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
    const int descriptor = std::stoi(entry.path().filename());
    int protocol = 0;
    socklen_t size = sizeof protocol;
    if (getsockopt(descriptor, SOL_SOCKET, SO_PROTOCOL, &protocol, &size) == 0 &&
        protocol == IPPROTO_UDP) {
      found.insert(descriptor);
    }
  }
  return found;
}

// RTPS has messages on odd ports, and discovery on even ones, where strangers are dropped too.
bool carries_messages(int socket) {
  sockaddr_in6 place{};  // The port lies where that of IPv4 does.
  socklen_t size = sizeof place;
  return getsockname(socket, reinterpret_cast<sockaddr*>(&place), &size) == 0 &&
         ntohs(place.sin6_port) % 2 == 1;
}

}  // namespace

Sockets::Sockets(std::vector<Interface> accepted)
    : accepted_(std::move(accepted)), sockets_(udp_sockets()) {}

void Sockets::adopt() {
  const std::set<int> earlier = std::exchange(sockets_, udp_sockets());
  for (const int socket : earlier) sockets_.erase(socket);
  filter();
}

void Sockets::follow_interfaces() {
  bool changed = false;
  for (Interface& interface : accepted_) {
    const unsigned index = if_nametoindex(interface.name.c_str());
    changed |= std::exchange(interface.index, index) != index;
  }
  if (changed) filter();
}

void Sockets::filter() const {
  if (accepted_.empty()) return;
  constexpr auto interface_index = static_cast<std::uint32_t>(SKF_AD_OFF + SKF_AD_IFINDEX);
  std::vector<sock_filter> code{BPF_STMT(BPF_LD | BPF_W | BPF_ABS, interface_index)};
  for (const Interface& interface : accepted_) {
    code.push_back(BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, interface.index, 0, 1));
    code.push_back(BPF_STMT(BPF_RET | BPF_K, UINT32_MAX));
  }
  code.push_back(BPF_STMT(BPF_RET | BPF_K, 0));
  const sock_fprog program{static_cast<unsigned short>(code.size()), code.data()};
  for (const int socket : sockets_) {
    if (setsockopt(socket, SOL_SOCKET, SO_ATTACH_FILTER, &program, sizeof program) == 0) continue;
    detail::fail<Error>("cannot close the bridge's sockets to other machines: ",
                        std::strerror(errno));
  }
}

std::optional<std::string> Sockets::overflow() {
  std::uint64_t drops = 0;
  std::size_t buffer = 0;
  for (const int socket : sockets_) {
    std::array<std::uint32_t, SK_MEMINFO_VARS> memory{};
    socklen_t size = sizeof memory;
    if (getsockopt(socket, SOL_SOCKET, SO_MEMINFO, memory.data(), &size) != 0) continue;
    if (memory[SK_MEMINFO_DROPS] == 0 || !carries_messages(socket)) continue;
    drops += memory[SK_MEMINFO_DROPS];
    buffer = memory[SK_MEMINFO_RCVBUF] / 2;  // The kernel doubles what it grants.
  }
  if (std::exchange(drops_, drops) == drops) return {};
  return detail::concat(
      "the kernel has dropped ", drops, " packets that found no room in ",
      detail::format_bytes(buffer), ", and a best-effort message is lost with any of its packets",
      buffer < advised_buffer
          ? detail::concat(". Run `sudo sysctl -w net.core.rmem_max=", advised_buffer,
                           "`, and start the bridge again")
          : "");
}

}  // namespace tensorbus::bridge
