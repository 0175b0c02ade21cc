#pragma once

// The interface between the command line and the module libtensorbus_bridge.so.

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace tensorbus::bridge {

/// Takes a line for the user, from any thread.
using Report = std::function<void(std::string_view)>;

/// What the user asked for beyond this machine.
struct NetworkOptions {
  std::vector<std::string> peers;
  std::vector<std::string> interfaces;
  bool multicast = false;
};

struct Options {
  /// Each is SOURCE[:=DESTINATION][@TYPE].
  std::vector<std::string> to_ros;
  std::vector<std::string> from_ros;
  NetworkOptions network;
  std::string node = "tensorbus_bridge";
  /// How many messages of a topic may wait, on either side.
  std::size_t depth = 10;
  bool bgr = false;
  Report report;
};

/// What one topic has done, in one direction.
struct Counts {
  std::string route;  // "camera -> ROS /camera"
  std::uint64_t carried = 0;
  std::uint64_t bytes = 0;
  /// Pushed out of a full queue, or lost on the link.
  std::uint64_t dropped = 0;
  /// Malformed, or not of a kind that the other side can take.
  std::uint64_t skipped = 0;
};

class Bridge {
 public:
  virtual ~Bridge() = default;
  /// Carries messages until `stop` is called, or throws what ended it.
  virtual void run() = 0;
  /// From any thread.
  virtual void stop() = 0;
  /// Once `run` has ended.
  virtual std::vector<Counts> counts() const = 0;
};

struct Module {
  const char* cyclone_version;
  /// Joins the network. Throws `ArgumentError` for wrong options, before it does.
  std::unique_ptr<Bridge> (*open)(const Options& options);
};

inline constexpr const char* module_symbol = "tensorbus_bridge_module";

}  // namespace tensorbus::bridge
