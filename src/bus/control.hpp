#pragma once

// The packets on the sockets. The first on a connection says what the connection is for.

#include <cstdint>
#include <string>
#include <string_view>
#include <variant>

#include "memory/backend.hpp"

namespace tensorbus::detail {

/// From a publisher, to open a link. It carries the reader's end of the bell, and the ring's file.
struct Hello {
  std::uint64_t publisher_id = 0;
  /// Both ends are in one process.
  std::uint64_t is_local = 0;
  /// Where the link's messages lie.
  DeviceId device = host_id;
  /// They are copies that the publisher downloads for this reader.
  std::uint64_t copied = 0;
  /// Of which the reader may hold a share.
  std::uint64_t pool_limit = 0;
};

/// On a link, before the first message that lies in a segment. It carries the segment's descriptor.
struct SegmentAdded {
  std::uint64_t id = 0;
  std::uint64_t size = 0;
};

/// On a link, once no message can lie in a segment any more.
struct SegmentRetired {
  std::uint64_t id = 0;
};

/// From a new subscriber, which asks a publisher to open a link.
struct Introduction {
  std::uint64_t subscriber_id = 0;
};

struct StatusRequest {};

using Control = std::variant<Hello, SegmentAdded, SegmentRetired, Introduction, StatusRequest>;

std::string write_control(Control control);
/// Throws `Malformed`.
Control read_control(std::string_view bytes);

/// The answer to an introduction: why no link was opened, or nothing.
std::string write_refusal(std::string_view reason);
std::string read_refusal(std::string_view bytes);

}  // namespace tensorbus::detail
