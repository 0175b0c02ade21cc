#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "tensorbus/export.hpp"
#include "tensorbus/publisher.hpp"
#include "tensorbus/subscriber.hpp"

namespace tensorbus {

struct ProcessInfo {
  int pid = 0;  // As that process sees it, which differs inside a container.
  std::string name;
};

/// What one subscriber has of a publisher's memory.
struct HolderInfo {
  std::uint64_t subscriber_id = 0;
  ProcessInfo process;
  std::size_t queued = 0;
  std::size_t held = 0;
  std::size_t bytes = 0;
};

struct PublisherInfo {
  std::uint64_t id = 0;
  ProcessInfo process;
  /// False for a process that is stopped or too busy to answer. Only its pid is known then.
  bool responding = false;
  std::string device;
  bool keep_last = false;
  PublisherStats stats;
  std::vector<TensorSpec> last_message;
  std::vector<HolderInfo> holders;
};

/// Counts of times from publishing to receiving, since the subscriber was made.
struct TENSORBUS_API LatencyHistogram {
  /// Four buckets to each doubling.
  std::vector<std::uint64_t> counts;

  /// The time that this fraction, 0 to 1, of the messages took at most, to within 12%; 0 for none.
  double quantile_ns(double fraction) const;
  /// The messages that `earlier` had not counted yet.
  LatencyHistogram since(const LatencyHistogram& earlier) const;
};

struct SubscriberInfo {
  std::uint64_t id = 0;
  ProcessInfo process;
  bool responding = false;
  std::size_t depth = 0;
  Delivery delivery = Delivery::latest;
  SubscriberStats stats;
  LatencyHistogram latency;
};

struct TopicInfo {
  std::string name;
  std::vector<PublisherInfo> publishers;
  std::vector<SubscriberInfo> subscribers;
};

/// The live topics, by name. Asks each peer for its figures, without subscribing, and waits at most
/// half a second in all for those that do not answer.
TENSORBUS_API std::vector<TopicInfo> topics();

/// The folder where peers meet. Creates it, and throws `Error` if it is not safe to use.
TENSORBUS_API std::string runtime_folder();

}  // namespace tensorbus
