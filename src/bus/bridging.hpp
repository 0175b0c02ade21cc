#pragma once

// What the bridge needs of the bus, beyond the public interface.

#include <cstdint>
#include <string_view>
#include <vector>

#include "tensorbus/export.hpp"
#include "tensorbus/topics.hpp"

namespace tensorbus::detail {

/// From now on, this process's publishers pass over this process's subscribers: they neither count
/// them nor send to them.
TENSORBUS_API void skip_own_subscribers();

/// Who seems to publish on a topic, in order. It wakes no peer, and so may name a killed one.
TENSORBUS_API std::vector<std::uint64_t> publisher_ids(std::string_view topic);

/// As `topics`, for the publishers of one topic.
TENSORBUS_API std::vector<PublisherInfo> describe_publishers(std::string_view topic);

}  // namespace tensorbus::detail
