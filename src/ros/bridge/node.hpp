#pragma once

#include <chrono>
#include <mutex>
#include <string>
#include <type_traits>
#include <vector>

#include "ros/bridge/endpoints.hpp"
#include "ros/bridge/network.hpp"
#include "ros/bridge/notes.hpp"
#include "ros/bridge/security.hpp"
#include "ros/bridge/sockets.hpp"
#include "ros/bridge/watcher.hpp"

namespace tensorbus::bridge {

/// A DDS participant that ROS 2 lists as one node. A process has one at a time.
class Node {
 public:
  /// `name` is a valid, full one: "/robot/bridge".
  Node(const std::string& name, const Network& network, const Security& security,
       const Report& report);

  dds_entity_t participant() const { return participant_.get(); }

  /// Waits for news, and follows what has changed around it. One thread calls it again and again.
  void tend(std::chrono::nanoseconds timeout);

  /// A `Reader` or `Writer` that is listed as this node's while it lives. Any thread may make one.
  template <class Kind>
  class Listed : public Kind {
   public:
    Listed(Node& node, const std::string& topic, const ros::TypeInfo& type, const Service& service)
        : Kind(node.participant(), topic, type, service), node_(node) {
      node_.list(this->guid(), std::is_same_v<Kind, Writer>);
    }
    Listed(const Listed&) = delete;
    Listed& operator=(const Listed&) = delete;
    ~Listed() { node_.unlist(*this); }

   private:
    Node& node_;
  };

 private:
  /// Passes Cyclone's warnings on to the user.
  class Log {
   public:
    explicit Log(const Report& report);
    ~Log();

   private:
    Notes notes_;
  };

  void list(const dds_guid_t& endpoint, bool is_writer);
  void unlist(const Endpoint& endpoint) noexcept;
  void announce();

  std::string name_;
  Log log_;
  Notes notes_;
  Sockets sockets_;
  Entity domain_;
  Entity participant_;
  WaitSet wait_set_;
  Watcher audience_;
  Writer announcer_;
  std::mutex mutex_;
  bool has_long_gids_ = true;
  std::vector<dds_guid_t> readers_;
  std::vector<dds_guid_t> writers_;
};

}  // namespace tensorbus::bridge
