#include "ros/bridge/sources.hpp"

#include <unistd.h>

#include "bus/bridging.hpp"
#include "ros/encode.hpp"

namespace tensorbus::bridge {

void Sources::update(std::size_t connected) {
  const auto now = std::chrono::steady_clock::now();
  if (std::exchange(connected_, connected) == connected && now < next_look_) return;
  next_look_ = now + std::chrono::milliseconds(500);
  std::vector<std::uint64_t> ids = detail::publisher_ids(topic_);
  if (ids == ids_ && (type_ || !awaits_message_)) return;

  const std::vector<PublisherInfo> publishers = detail::describe_publishers(topic_);
  ids_ = std::move(ids);
  latched_ = awaits_message_ = false;
  for (const PublisherInfo& publisher : publishers) {
    if (publisher.process.pid == getpid()) continue;
    latched_ |= publisher.keep_last;
    awaits_message_ |= publisher.last_message.empty();
    if (!publisher.last_message.empty()) type_ = ros::natural_type(publisher.last_message);
  }
}

}  // namespace tensorbus::bridge
