// Reads `ros_discovery_info` as a node of Humble does, with no type hash, and prints each message
// in hex. There are no wheels of Humble to test with.

#include <cstdio>

#include "ros/bridge/node.hpp"

int main() {
  using namespace tensorbus::bridge;
  const Network network({});
  const Node node("/listener", network, Security(), [](std::string_view) {});
  const RawTopic topic(node.participant(), "ros_discovery_info",
                       "rmw_dds_common::msg::dds_::ParticipantEntitiesInfo_");
  const Qos qos = make_qos();
  dds_qset_reliability(qos.get(), DDS_RELIABILITY_RELIABLE, 0);
  dds_qset_durability(qos.get(), DDS_DURABILITY_TRANSIENT_LOCAL);
  dds_qset_history(qos.get(), DDS_HISTORY_KEEP_ALL, 0);
  dds_qset_ignorelocal(qos.get(), DDS_IGNORELOCAL_PARTICIPANT);
  const Entity reader(dds_create_reader(node.participant(), topic.get(), qos.get(), nullptr),
                      "read");
  WaitSet wait_set(node.participant());
  wait_set.add(reader.get(), DDS_DATA_AVAILABLE_STATUS);
  while (true) {
    wait_set.wait(std::chrono::seconds(1));
    ddsi_serdata* data = nullptr;
    dds_sample_info_t info;
    while (dds_takecdr(reader.get(), &data, 1, &info, DDS_ANY_STATE) > 0) {
      const RawSample sample(data);
      if (!info.valid_data) continue;
      for (const std::byte byte : sample.bytes()) std::printf("%02x", std::to_integer<int>(byte));
      std::puts("");
      std::fflush(stdout);
    }
  }
}
