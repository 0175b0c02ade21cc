#include "ros/bridge/route.hpp"

#include <algorithm>
#include <array>

#include "bus/bridging.hpp"
#include "tensor/text.hpp"
#include "tensorbus/error.hpp"

namespace tensorbus::bridge {
namespace {

using detail::fail;
using detail::quote;

constexpr std::array known_types{ros::Type::image, ros::Type::point_cloud, ros::Type::tensor,
                                 ros::Type::tensors, ros::Type::detections};

std::string_view without_root(std::string_view name) {
  return name.substr(std::min(name.find_first_not_of('/'), name.size()));
}

bool is_ros_name(std::string_view name) {
  const auto is_letter = [](char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_';
  };
  char previous = '/';
  for (const char c : name) {
    const bool may_follow = c == '/' || (c >= '0' && c <= '9');
    if (!is_letter(c) && (previous == '/' || !may_follow)) return false;
    previous = c;
  }
  return previous != '/';
}

ros::Type type_named(Direction direction, std::string_view name) {
  std::string choices;
  for (const ros::Type type : known_types) {
    if (!carries(direction, type)) continue;
    const std::string_view full = ros::info(type).name;
    if (ros::find_type(name) == type || name == full.substr(full.rfind('/') + 1)) return type;
    choices += detail::concat(choices.empty() ? "" : ", ", full);
  }
  fail<ArgumentError>(direction == Direction::to_ros ? "--to-ros" : "--from-ros",
                      " takes the types ", choices, ", not ", quote(name));
}

}  // namespace

std::string full_ros_name(std::string_view name, std::string_view advice) {
  if (!is_ros_name(without_root(name)) || name.size() > limits::topic_bytes) {
    fail<ArgumentError>(quote(name), " is no name in ROS 2, where each part has letters, digits ",
                        "and '_', and starts with no digit; ", limits::topic_bytes,
                        " bytes at most", advice);
  }
  return detail::concat('/', without_root(name));
}

bool carries(Direction direction, ros::Type type) {
  if (type == ros::Type::detections) return direction == Direction::to_ros;
  return std::ranges::count(known_types, type) > 0;
}

Route::Route(Direction way, std::string_view text) : direction(way) {
  const std::size_t arrow = text.find(":=");
  const std::size_t at = text.rfind('@');
  if (at != std::string_view::npos && (arrow == std::string_view::npos || at > arrow)) {
    type = type_named(direction, text.substr(at + 1));
    text = text.substr(0, at);
  }
  const std::string_view source = text.substr(0, arrow);
  const std::string_view destination =
      arrow == std::string_view::npos ? source : text.substr(arrow + 2);
  const bool leaves = direction == Direction::to_ros;
  topic = without_root(leaves ? source : destination);
  detail::publisher_ids(topic);  // Throws for a name that the bus refuses.
  ros_name = full_ros_name(leaves ? destination : source,
                           leaves ? ". Rename it: --to-ros TOPIC:=NAME" : "");
}

std::string Route::title() const {
  if (direction == Direction::to_ros) return topic + " -> ROS " + ros_name;
  return "ROS " + ros_name + " -> " + topic;
}

}  // namespace tensorbus::bridge
