#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "ros/bridge/bridge.hpp"
#include "ros/types.hpp"

namespace tensorbus::bridge {

class Node;

/// A valid name of a topic or node in ROS 2, with its leading slash; else `ArgumentError`.
std::string full_ros_name(std::string_view name, std::string_view advice = {});

enum class Direction : bool { to_ros, from_ros };

/// One topic, in one direction.
struct Route {
  /// From SOURCE[:=DESTINATION][@TYPE]. Throws `ArgumentError`.
  Route(Direction way, std::string_view text);

  std::string title() const;

  /// Where ROS 2 nodes are met.
  std::string ros_channel() const { return "rt" + ros_name; }
  /// Where bridges meet, with the type that keeps a message exactly. ROS 2 hides such a name.
  std::string bridge_channel() const { return ros_channel() + "/_tensorbus"; }

  Direction direction;
  std::string topic;     // On the bus.
  std::string ros_name;  // "/camera/image"
  std::optional<ros::Type> type;
};

/// Whether messages of a type can go this way.
bool carries(Direction direction, ros::Type type);

/// Moves one route's messages, on a thread that it has to itself.
class Carrier {
 public:
  /// How long a `step` waits at most, and so how soon a stop is seen.
  static constexpr std::chrono::milliseconds patience{200};

  virtual ~Carrier() = default;
  /// Waits for something to do, and does it. After any `Error` but a `DdsError` it can go on.
  virtual void step() = 0;
  virtual Counts counts() const = 0;
};

std::unique_ptr<Carrier> make_outbound(Node& node, const Route& route, const Options& options);
std::unique_ptr<Carrier> make_inbound(Node& node, const Route& route, const Options& options);

}  // namespace tensorbus::bridge
