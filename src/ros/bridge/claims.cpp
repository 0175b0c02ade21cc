#include "ros/bridge/claims.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <cstring>

#include "tensor/text.hpp"
#include "tensorbus/error.hpp"
#include "tensorbus/topics.hpp"

namespace tensorbus::bridge {
namespace {

using detail::fail;

// A claim is a shared lock on one byte of the bus's folder. It leaves no file, and nobody waits.
struct flock place_of(const std::string& topic, std::uint32_t domain, bool to_ros, short kind) {
  const std::size_t hash = std::hash<std::string>{}(detail::concat(domain, ' ', topic));
  const auto byte = static_cast<off_t>(hash >> 3 << 1 | (to_ros ? 1U : 0U));
  return {.l_type = kind, .l_whence = SEEK_SET, .l_start = byte, .l_len = 1};
}

}  // namespace

Claims::Claims() : folder_(open(runtime_folder().c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC)) {
  if (folder_ < 0) fail<Error>("cannot open the runtime folder: ", std::strerror(errno));
}

Claims::~Claims() { close(folder_); }

void Claims::add(const Route& route, std::uint32_t domain) {
  const bool to_ros = route.direction == Direction::to_ros;
  auto ours = place_of(route.topic, domain, to_ros, F_RDLCK);
  auto opposite = place_of(route.topic, domain, !to_ros, F_WRLCK);
  if (fcntl(folder_, F_OFD_SETLK, &ours) != 0 || fcntl(folder_, F_OFD_GETLK, &opposite) != 0) {
    fail<Error>("cannot look for other bridges in the runtime folder: ", std::strerror(errno));
  }
  if (opposite.l_type == F_UNLCK) return;
  fail<Error>("another bridge on this bus carries ", detail::quote(route.topic),
              to_ros ? " from" : " to", " ROS domain ", domain,
              ", and with this one its messages would loop. Give both directions to one bridge, ",
              "or, to pass its messages on, give this one another ROS_DOMAIN_ID");
}

}  // namespace tensorbus::bridge
