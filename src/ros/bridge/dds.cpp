#include "ros/bridge/dds.hpp"

#include "tensor/text.hpp"

namespace tensorbus::bridge {

dds_return_t check(dds_return_t result, std::string_view action) {
  if (result >= 0) return result;
  detail::fail<DdsError>("Cyclone DDS cannot ", action, ": ", dds_strretcode(result));
}

WaitSet::WaitSet(dds_entity_t participant)
    : set_(dds_create_waitset(participant), "make a wait set") {}

void WaitSet::add(dds_entity_t entity, std::uint32_t status_mask) {
  check(dds_set_status_mask(entity, status_mask), "choose what to wait for");
  check(dds_waitset_attach(set_.get(), entity, 0), "add to a wait set");
}

void WaitSet::wait(std::chrono::nanoseconds timeout) {
  check(dds_waitset_wait(set_.get(), nullptr, 0, timeout.count()), "wait");
}

}  // namespace tensorbus::bridge
