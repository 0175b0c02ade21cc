#include "ros/bridge/watcher.hpp"

namespace tensorbus::bridge {
namespace {

std::string user_data_of(const dds_qos_t* qos) {
  void* data = nullptr;
  std::size_t size = 0;
  if (!dds_qget_userdata(qos, &data, &size)) return {};
  const std::unique_ptr<void, decltype(&dds_free)> owner(data, &dds_free);
  return {static_cast<const char*>(data), size};
}

bool is_timed(const dds_qos_t* qos) {
  dds_duration_t deadline = DDS_INFINITY;
  dds_duration_t lease = DDS_INFINITY;
  dds_liveliness_kind_t liveliness = DDS_LIVELINESS_AUTOMATIC;
  dds_qget_deadline(qos, &deadline);
  dds_qget_liveliness(qos, &liveliness, &lease);
  return deadline != DDS_INFINITY || lease != DDS_INFINITY ||
         liveliness != DDS_LIVELINESS_AUTOMATIC;
}

Peer describe(const dds_builtintopic_endpoint_t& endpoint) {
  dds_reliability_kind_t reliability = DDS_RELIABILITY_BEST_EFFORT;
  dds_durability_kind_t durability = DDS_DURABILITY_VOLATILE;
  dds_qget_reliability(endpoint.qos, &reliability, nullptr);
  dds_qget_durability(endpoint.qos, &durability);
  const std::string user_data = user_data_of(endpoint.qos);
  return {.type_name = endpoint.type_name,
          .reliable = reliability == DDS_RELIABILITY_RELIABLE,
          .latched = durability != DDS_DURABILITY_VOLATILE,
          .is_timed = is_timed(endpoint.qos),
          .is_bridge = user_data.ends_with(bridge_mark),
          .has_type_hash = user_data.find("typehash=") != std::string::npos};
}

}  // namespace

Watcher::Watcher(dds_entity_t participant, WaitSet& wait_set, Side side, std::string topic)
    : topic_(std::move(topic)),
      reader_(dds_create_reader(participant,
                                side == Side::readers ? DDS_BUILTIN_TOPIC_DCPSSUBSCRIPTION
                                                      : DDS_BUILTIN_TOPIC_DCPSPUBLICATION,
                                nullptr, nullptr),
              "follow discovery") {
  check(dds_get_instance_handle(participant, &own_participant_), "identify the participant");
  wait_set.add(reader_.get(), DDS_DATA_AVAILABLE_STATUS);
}

bool Watcher::update() {
  bool changed = false;
  while (true) {
    void* loan = nullptr;
    dds_sample_info_t info;
    if (check(dds_take(reader_.get(), &loan, &info, 1, 1), "follow discovery") == 0) return changed;
    changed |= take_in(*static_cast<const dds_builtintopic_endpoint_t*>(loan), info);
    dds_return_loan(reader_.get(), &loan, 1);
  }
}

bool Watcher::take_in(const dds_builtintopic_endpoint_t& endpoint, const dds_sample_info_t& info) {
  if (info.instance_state != DDS_IST_ALIVE) return peers_.erase(info.instance_handle) > 0;
  if (!info.valid_data || endpoint.participant_instance_handle == own_participant_ ||
      endpoint.topic_name != topic_) {
    return false;
  }
  peers_[info.instance_handle] = describe(endpoint);
  return true;
}

}  // namespace tensorbus::bridge
