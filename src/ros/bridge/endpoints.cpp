#include "ros/bridge/endpoints.hpp"

#include <algorithm>

#include "tensor/text.hpp"

namespace tensorbus::bridge {
namespace {

// What Cyclone takes at most.
constexpr std::size_t largest_message = (std::size_t{1} << 31) - 4;

Qos qos_for(const ros::TypeInfo& type, const Service& service) {
  Qos qos = make_qos();
  dds_qset_reliability(
      qos.get(), service.reliable ? DDS_RELIABILITY_RELIABLE : DDS_RELIABILITY_BEST_EFFORT, 0);
  dds_qset_durability(qos.get(),
                      service.latched ? DDS_DURABILITY_TRANSIENT_LOCAL : DDS_DURABILITY_VOLATILE);
  dds_qset_history(qos.get(), DDS_HISTORY_KEEP_LAST, static_cast<std::int32_t>(service.depth));
  dds_qset_ignorelocal(qos.get(), DDS_IGNORELOCAL_PARTICIPANT);
  dds_qset_writer_data_lifecycle(qos.get(), false);
  const std::string user_data = detail::concat("typehash=", type.hash, ';', bridge_mark);
  dds_qset_userdata(qos.get(), user_data.data(), user_data.size());
  return qos;
}

}  // namespace

Endpoint::Endpoint(Create create, dds_entity_t participant, const std::string& topic,
                   const ros::TypeInfo& type, const Service& service)
    : topic_(participant, topic, std::string(type.dds_name)),
      entity_(create(participant, topic_.get(), qos_for(type, service).get(), nullptr),
              "join the topic " + detail::quote(topic)),
      service_(service) {}

dds_guid_t Endpoint::guid() const {
  dds_guid_t guid;
  check(dds_get_guid(get(), &guid), "identify an endpoint");
  return guid;
}

void Writer::write(const ros::Encoded& message) {
  if (message.size() > largest_message) {
    detail::fail<ros::EncodeError>("DDS carries less than 2 GiB in a message, and this has ",
                                   detail::format_bytes(message.size()));
  }
  RawSample sample(topic_.type(), message.size());
  message.write_to(sample.bytes().data());
  // A message over a limit of the user's configuration must not end the bridge.
  if (const dds_return_t result = dds_writecdr(get(), std::move(sample).release()); result < 0) {
    detail::fail<Error>("Cyclone DDS did not take it: ", dds_strretcode(result));
  }
}

bool Writer::wait_for_readers(std::chrono::nanoseconds timeout) {
  const dds_return_t result = dds_wait_for_acks(get(), timeout.count());
  return result != DDS_RETCODE_TIMEOUT && check(result, "wait for readers") == DDS_RETCODE_OK;
}

std::vector<PeerHandle> Writer::readers() {
  dds_publication_matched_status_t status;
  check(dds_get_publication_matched_status(get(), &status), "count readers");
  // One that comes between the two calls sets the status again.
  std::vector<PeerHandle> handles(status.current_count);
  if (handles.empty()) return handles;
  const std::size_t count =
      check(dds_get_matched_subscriptions(get(), handles.data(), handles.size()), "list readers");
  handles.resize(std::min(count, handles.size()));
  return handles;
}

std::optional<Reader::Taken> Reader::take() {
  ddsi_serdata* data = nullptr;
  dds_sample_info_t info;
  while (check(dds_takecdr(get(), &data, 1, &info, DDS_ANY_STATE), "take a message") > 0) {
    RawSample sample(data);
    if (info.valid_data) return Taken{std::move(sample), info.publication_handle};
  }
  return {};
}

}  // namespace tensorbus::bridge
