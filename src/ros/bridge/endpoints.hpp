#pragma once

// Readers and writers of serialised messages, as ROS 2 expects to find them.

#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "ros/bridge/raw_type.hpp"
#include "ros/cdr_writer.hpp"
#include "ros/types.hpp"

namespace tensorbus::bridge {

/// How Cyclone names another participant's reader or writer.
using PeerHandle = dds_instance_handle_t;

/// In the user data of every endpoint of a bridge.
inline constexpr std::string_view bridge_mark = "tensorbus=bridge;";

struct Service {
  bool reliable = true;
  /// Transient local: a reader that joins later gets the last message.
  bool latched = false;
  std::size_t depth = 1;

  friend bool operator==(const Service&, const Service&) = default;
};

class Endpoint {
 public:
  dds_entity_t get() const { return entity_.get(); }
  dds_guid_t guid() const;
  const Service& service() const { return service_; }

 protected:
  using Create = dds_entity_t(dds_entity_t, dds_entity_t, const dds_qos_t*, const dds_listener_t*);
  Endpoint(Create create, dds_entity_t participant, const std::string& topic,
           const ros::TypeInfo& type, const Service& service);

  RawTopic topic_;

 private:
  Entity entity_;
  Service service_;
};

class Writer : public Endpoint {
 public:
  Writer(dds_entity_t participant, const std::string& topic, const ros::TypeInfo& type,
         const Service& service)
      : Endpoint(dds_create_writer, participant, topic, type, service) {}

  /// Copies the message, so that a slow reader holds none of its publisher's memory. It waits for
  /// the socket at most, never for a reader.
  void write(const ros::Encoded& message);
  /// Whether every reliable reader has confirmed all that was written.
  bool wait_for_readers(std::chrono::nanoseconds timeout);
  /// The matched readers. Resets the status `DDS_PUBLICATION_MATCHED_STATUS`.
  std::vector<PeerHandle> readers();
};

class Reader : public Endpoint {
 public:
  struct Taken {
    RawSample sample;
    PeerHandle writer;
  };

  Reader(dds_entity_t participant, const std::string& topic, const ros::TypeInfo& type,
         const Service& service)
      : Endpoint(dds_create_reader, participant, topic, type, service) {}

  /// The oldest waiting message. Resets the status `DDS_DATA_AVAILABLE_STATUS`.
  std::optional<Taken> take();
};

}  // namespace tensorbus::bridge
