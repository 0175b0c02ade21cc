#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "cli/play_bag.hpp"
#include "ros/recording.hpp"
#include "tensorbus/publisher.hpp"

namespace tensorbus::cli {

/// Which of a bag's channels are played, and by which publishers.
class Routes {
 public:
  struct Choice {
    std::vector<std::string> topics;  // None means all.
    std::vector<std::string> remaps;  // "OLD=NEW"
    Device device;
  };
  struct Route {
    ros::Form form;
    Publisher* publisher;
  };
  /// By channel id; no value for a channel that is not played.
  using Table = std::map<std::uint16_t, std::optional<Route>>;

  /// Reports the topics that it must skip. Throws `ArgumentError` if the choice names a topic that
  /// the bag lacks, or whose type is not played.
  Routes(const Bag& bag, const Choice& choice);

  const Table& of_part(std::size_t part) const { return tables_.at(part); }
  bool empty() const { return publishers_.empty(); }
  /// Waits until all topics together have that many subscribers. False if a signal has come.
  bool wait_for_subscribers(std::size_t count) const;
  /// Any thread may call it.
  void close();

 private:
  std::optional<Route> route_for(const mcap::Channel& channel, Device device);

  std::set<std::string> chosen_;
  std::map<std::string, std::string> new_names_;
  std::set<std::string> reported_;
  std::map<std::string, Publisher> publishers_;
  std::vector<Table> tables_;
};

}  // namespace tensorbus::cli
