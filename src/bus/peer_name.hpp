#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "bus/ring.hpp"
#include "bus/wire.hpp"
#include "memory/backend.hpp"
#include "tensorbus/subscriber.hpp"

namespace tensorbus::detail {

enum class Role : char { publisher = 'p', subscriber = 's' };

/// What the name of an endpoint's socket file says. It holds all that a publisher needs to open a
/// link, so that a publisher never waits for a subscriber's answer.
///
/// The form is "ROLE.VERSION.DETAILS.TOPIC". Only DETAILS may differ between versions.
struct PeerName {
  Role role = Role::publisher;
  std::uint64_t version = protocol_version;
  std::string topic;

  // The details, which are read only for our own version.
  std::uint64_t id = 0;
  RingShape ring{1, 1};
  Delivery delivery = Delivery::latest;
  DeviceId device = 0;  // The one that a subscriber asks for; 0 for any.

  std::string file_name() const;
  /// Nothing for a file that is no endpoint's.
  static std::optional<PeerName> parse(std::string_view file_name);
};

std::uint64_t random_id();

}  // namespace tensorbus::detail
