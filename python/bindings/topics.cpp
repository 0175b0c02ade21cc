#include "tensorbus/topics.hpp"

#include <nanobind/stl/vector.h>

#include "gil.hpp"
#include "module.hpp"
#include "record.hpp"

namespace tensorbus::python {
namespace {

using namespace nb::literals;

void bind_stats(nb::module_& module) {
  Record<PublisherStats>(module, "PublisherStats", "A publisher's figures since it was made.")
      .field("published", &PublisherStats::published, "Messages.")
      .field("bytes_published", &PublisherStats::bytes_published, "Their payload.")
      .field("bytes_copied", &PublisherStats::bytes_copied,
             "By `send`, and by downloads for subscribers on another device.")
      .field("pool_bytes", &PublisherStats::pool_bytes, "What its pool holds now.")
      .field("memory_limit", &PublisherStats::memory_limit, "The most that its pool may hold.");
  Record<SubscriberStats>(module, "SubscriberStats", "A subscriber's figures since it was made.")
      .field("received", &SubscriberStats::received, "Messages.")
      .field("dropped", &SubscriberStats::dropped, "Messages that it missed.")
      .field("bytes_received", &SubscriberStats::bytes_received, "The payload that it received.")
      .field("copies", &SubscriberStats::copies, "Messages copied from another device.")
      .field("bytes_copied", &SubscriberStats::bytes_copied, "The payload of those.")
      .field("held", &SubscriberStats::held, "Received messages that are alive now.");
  nb::class_<LatencyHistogram>(module, "LatencyHistogram",
                               "Counts of times from publishing to receiving.")
      .def_ro("counts", &LatencyHistogram::counts, "Four buckets to each doubling.")
      .def("quantile_ns", &LatencyHistogram::quantile_ns, "fraction"_a,
           "The time that this fraction, 0 to 1, of the messages took at most; 0 for none.")
      .def("since", &LatencyHistogram::since, "earlier"_a,
           "The messages that `earlier` had not counted yet.")
      .def("__repr__", [](const LatencyHistogram& self) {
        return from_text(
            detail::concat("<tensorbus.LatencyHistogram, median ", self.quantile_ns(0.5), " ns>"));
      });
}

nb::dict last_message(const PublisherInfo& self) {
  nb::dict specs;
  for (const TensorSpec& spec : self.last_message) {
    specs[from_text(spec.name)] =
        nb::make_tuple(from_dims(spec.shape), from_text(spec.dtype.name()));
  }
  return specs;
}

void bind_peers(nb::module_& module) {
  constexpr const char* responding =
      "False for a process that is stopped or too busy to answer. Only its pid is known then.";
  Record<ProcessInfo>(module, "ProcessInfo", "A peer's process.")
      .field("pid", &ProcessInfo::pid, "As it sees it, which differs inside a container.")
      .field("name", &ProcessInfo::name, "Its command's name.");
  Record<HolderInfo>(module, "HolderInfo", "What one subscriber has of a publisher's memory.")
      .field("subscriber_id", &HolderInfo::subscriber_id, "The subscriber's `id`.")
      .field("process", &HolderInfo::process, "The subscriber's process.")
      .field("queued", &HolderInfo::queued, "Messages that it has not taken yet.")
      .field("held", &HolderInfo::held, "Messages that it has taken and not released.")
      .field("bytes", &HolderInfo::bytes, "The memory of both.");
  Record<PublisherInfo>(module, "PublisherInfo", "A live publisher.")
      .field("id", &PublisherInfo::id, "Tells it from the others.")
      .field("process", &PublisherInfo::process, "Its process.")
      .field("responding", &PublisherInfo::responding, responding)
      .field("device", &PublisherInfo::device, "Where its messages lie.")
      .field("stats", &PublisherInfo::stats, "Its figures.")
      .computed("last_message", last_message, "name -> (shape, dtype's name).")
      .field("holders", &PublisherInfo::holders, "Who has its memory.");
  Record<SubscriberInfo>(module, "SubscriberInfo", "A live subscriber.")
      .field("id", &SubscriberInfo::id, "Tells it from the others.")
      .field("process", &SubscriberInfo::process, "Its process.")
      .field("responding", &SubscriberInfo::responding, responding)
      .field("depth", &SubscriberInfo::depth, "The length of its queue.")
      .computed(
          "delivery",
          [](const SubscriberInfo& self) {
            return self.delivery == Delivery::lossless ? "lossless" : "latest";
          },
          "'latest' or 'lossless'.")
      .field("stats", &SubscriberInfo::stats, "Its figures.")
      .field("latency", &SubscriberInfo::latency, "How long its messages took.");
}

}  // namespace

void bind_topics(nb::module_& module) {
  bind_stats(module);
  bind_peers(module);
  Record<TopicInfo>(module, "TopicInfo", "A topic that has a live peer.")
      .field("name", &TopicInfo::name, "Its name.")
      .field("publishers", &TopicInfo::publishers, "Who writes to it.")
      .field("subscribers", &TopicInfo::subscribers, "Who reads it.");
  module.def("topics", topics, nb::call_guard<WithoutGil>(),
             "The live topics, sorted by name. Asks each peer for its figures without subscribing, "
             "and waits at most half a second for those that do not answer.");
}

}  // namespace tensorbus::python
