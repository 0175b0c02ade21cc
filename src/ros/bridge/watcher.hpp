#pragma once

#include <map>
#include <string>

#include "ros/bridge/endpoints.hpp"

namespace tensorbus::bridge {

/// A reader or writer of another participant.
struct Peer {
  std::string type_name;  // As DDS spells it.
  bool reliable = false;
  bool latched = false;
  /// It has a deadline, or a liveliness other than the default.
  bool is_timed = false;
  bool is_bridge = false;
  /// As every endpoint of ROS 2 has, from Iron on.
  bool has_type_hash = false;
};

/// Follows who reads, or who writes, one DDS topic.
class Watcher {
 public:
  enum class Side : bool { readers, writers };

  /// Wakes `wait_set` when there may be news.
  Watcher(dds_entity_t participant, WaitSet& wait_set, Side side, std::string topic);

  /// Takes in the news, and says whether there was any of this topic.
  bool update();
  const std::map<PeerHandle, Peer>& peers() const { return peers_; }

 private:
  bool take_in(const dds_builtintopic_endpoint_t& endpoint, const dds_sample_info_t& info);

  std::string topic_;
  dds_instance_handle_t own_participant_ = 0;
  Entity reader_;
  std::map<PeerHandle, Peer> peers_;
};

}  // namespace tensorbus::bridge
