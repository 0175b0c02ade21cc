#include "ros/bridge/node.hpp"

#include <dds/ddsrt/log.h>

#include <algorithm>
#include <array>

#include "tensor/text.hpp"

namespace tensorbus::bridge {
namespace {

using detail::concat;

constexpr const char* announcement_topic = "ros_discovery_info";
constexpr ros::TypeInfo announcement_type{
    .name = "rmw_dds_common/msg/ParticipantEntitiesInfo",
    .dds_name = "rmw_dds_common::msg::dds_::ParticipantEntitiesInfo_",
    .hash = "RIHS01_91a0593bacdcc50ea9bdcf849a938b128412cc1ea821245c663bcd26f83c295e"};

Entity open_domain(const Network& network, Sockets& sockets) {
  Entity domain(dds_create_domain(network.domain, network.configuration.c_str()), "start");
  sockets.adopt();
  return domain;
}

Entity join(const Network& network, const Security& security) {
  const Qos qos = make_qos();
  const std::string user_data = "enclave=" + security.enclave() + ";";
  dds_qset_userdata(qos.get(), user_data.data(), user_data.size());
  security.apply_to(qos.get());
  return {dds_create_participant(network.domain, qos.get(), nullptr),
          concat("join domain ", network.domain)};
}

// Before Iron an identifier had 24 bytes, of which 16 were used. Later releases take an
// announcement with long ones for an empty list. Humble takes a part of a short one for a length,
// and allocates gigabytes. So they are long until a later release is seen.
void write_gid(ros::CdrWriter& cdr, const dds_guid_t& guid, bool is_long) {
  cdr.raw(std::as_bytes(std::span(guid.v)));
  if (is_long) cdr.raw(std::array<std::byte, 8>{});
}

}  // namespace

Node::Log::Log(const Report& report) : notes_(report, "Cyclone DDS") {
  const auto sink = [](void* notes, const dds_log_data_t* entry) {
    std::string text(entry->message, entry->size);
    text.erase(text.find_last_not_of('\n') + 1);
    // What follows a message's first words is mostly an address or a number.
    const std::string kind = text.substr(0, text.find_first_of("0123456789"));
    static_cast<Notes*>(notes)->complain(kind.substr(0, 80), text);
  };
  dds_set_log_sink(sink, &notes_);
}

Node::Log::~Log() { dds_set_log_sink(nullptr, nullptr); }

Node::Node(const std::string& name, const Network& network, const Security& security,
           const Report& report)
    : name_(name),
      log_(report),
      notes_(report, "bridge"),
      sockets_(network.accepted),
      domain_(open_domain(network, sockets_)),
      participant_(join(network, security)),
      wait_set_(participant()),
      audience_(participant(), wait_set_, Watcher::Side::readers, announcement_topic),
      announcer_(participant(), announcement_topic, announcement_type, {.latched = true}) {
  announce();
}

void Node::tend(std::chrono::nanoseconds timeout) {
  wait_set_.wait(timeout);
  sockets_.follow_interfaces();
  if (const auto text = sockets_.overflow()) notes_.complain("overflow", *text);
  if (!audience_.update()) return;
  const bool is_long = std::ranges::none_of(
      audience_.peers(), [](const auto& entry) { return entry.second.has_type_hash; });
  const std::lock_guard lock(mutex_);
  if (std::exchange(has_long_gids_, is_long) != is_long) announce();
}

void Node::list(const dds_guid_t& endpoint, bool is_writer) {
  const std::lock_guard lock(mutex_);
  (is_writer ? writers_ : readers_).push_back(endpoint);
  announce();
}

void Node::unlist(const Endpoint& endpoint) noexcept {
  try {
    const dds_guid_t guid = endpoint.guid();
    const auto is_it = [&](const dds_guid_t& one) { return std::ranges::equal(one.v, guid.v); };
    const std::lock_guard lock(mutex_);
    std::erase_if(readers_, is_it);
    std::erase_if(writers_, is_it);
    announce();
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): ROS 2 sees the endpoint go anyway.
  }
}

void Node::announce() {
  dds_guid_t guid;
  check(dds_get_guid(participant(), &guid), "identify the participant");
  const std::size_t slash = name_.rfind('/');
  ros::CdrWriter cdr;
  write_gid(cdr, guid, has_long_gids_);
  cdr.put<std::uint32_t>(1);  // The number of nodes.
  cdr.string(name_.substr(0, std::max<std::size_t>(slash, 1)));
  cdr.string(name_.substr(slash + 1));
  for (const auto* endpoints : {&readers_, &writers_}) {
    cdr.put<std::uint32_t>(endpoints->size());
    for (const dds_guid_t& endpoint : *endpoints) write_gid(cdr, endpoint, has_long_gids_);
  }
  announcer_.write(std::move(cdr).finish(true));
}

}  // namespace tensorbus::bridge
