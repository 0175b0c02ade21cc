// From DDS to the bus. It reads only while somebody on the bus subscribes.

#include <algorithm>
#include <cstdint>
#include <deque>
#include <map>

#include "ros/bridge/node.hpp"
#include "ros/bridge/route.hpp"
#include "ros/bridge/watcher.hpp"
#include "ros/decode.hpp"
#include "tensor/text.hpp"
#include "tensorbus/memory.hpp"

namespace tensorbus::bridge {
namespace {

using detail::concat;

/// What one DDS reader is for: the bridges, or the ROS 2 nodes that write one type.
struct Kind {
  bool from_bridges = false;
  ros::Type type = ros::Type::tensors;

  friend auto operator<=>(const Kind&, const Kind&) = default;
};

struct Arrival {
  ros::Type type;
  RawSample sample;
};

/// The message's only tensor, if a publisher can take it where it lies.
std::optional<NamedTensor> in_place(const ros::Decoded& decoded, const RawSample& sample) {
  if (decoded.sources.size() != 1 || decoded.sources.front().size() != 1) return {};
  const TensorView& bytes = decoded.sources.front().front();
  const TensorSpec& spec = decoded.specs.front();
  const bool is_aligned = reinterpret_cast<std::uintptr_t>(bytes.data()) % alignment == 0;
  if (!is_aligned || !bytes.is_contiguous() || bytes.size() == 0) return {};
  const TensorView view(bytes.data(), spec.shape, spec.dtype);
  return NamedTensor{spec.name, Tensor(view, sample.storage())};
}

class Inbound final : public Carrier {
 public:
  Inbound(Node& node, const Route& route, const Options& options)
      : node_(node),
        route_(route),
        depth_(options.depth),
        notes_(options.report, route.title()),
        counts_{.route = route.title()},
        wait_set_(node.participant()),
        nodes_(node.participant(), wait_set_, Watcher::Side::writers, route.ros_channel()),
        bridges_(node.participant(), wait_set_, Watcher::Side::writers, route.bridge_channel()),
        publisher_(route.topic) {
    wanted_[{.from_bridges = true}] = {.depth = depth_};
    if (route.type) wanted_[{.type = *route.type}] = {.depth = depth_};
  }

  void step() override {
    if (readers_.empty()) {
      publisher_.wait_for_subscribers(1, patience);
    } else if (arrivals_.empty() && is_drained_) {
      wait_set_.wait(patience);
    }
    follow_writers();
    follow_subscribers();
    if (arrivals_.empty()) take_one_of_each();
    while (!arrivals_.empty() && deliver(arrivals_.front())) arrivals_.pop_front();
  }

  Counts counts() const override { return counts_; }

 private:
  // A reader matches a writer only if it asks for no more than that offers. When the writers have
  // gone it stays as it is, for they mostly come back the same.
  void follow_writers() {
    const bool nodes_changed = nodes_.update();
    if (!bridges_.update() && !nodes_changed) return;
    std::map<Kind, Service> offered;
    const auto add = [&](const Kind& kind, const Peer& writer) {
      Service& service = offered.try_emplace(kind, Service{true, true, depth_}).first->second;
      service.reliable &= writer.reliable;
      service.latched &= writer.latched;
    };
    for (const auto& [handle, writer] : bridges_.peers()) add({.from_bridges = true}, writer);
    for (const auto& [handle, writer] : nodes_.peers()) {
      if (writer.is_bridge) continue;
      if (const auto type = usable_type(writer)) add({.type = *type}, writer);
    }
    for (const auto& [kind, service] : offered) {
      wanted_[kind] = service;
      if (offered_.contains(kind) && offered_.at(kind) == service) continue;
      notes_.say(concat("found ", kind.from_bridges ? "a bridge" : ros::info(kind.type).name,
                        service.reliable ? ", reliable" : ", best effort",
                        service.latched ? ", latched" : ""));
    }
    offered_ = std::move(offered);
    if (offered_.empty()) return;
    wants_latch_ =
        std::ranges::any_of(offered_, [](const auto& one) { return one.second.latched; });
  }

  std::optional<ros::Type> usable_type(const Peer& writer) {
    const auto type = ros::find_type(writer.type_name);
    if (type && carries(Direction::from_ros, *type) && route_.type.value_or(*type) == *type) {
      return type;
    }
    notes_.complain("type", concat("a node publishes the type ", detail::quote(writer.type_name),
                                   ", which is not carried"));
    return {};
  }

  void follow_subscribers() {
    if (wants_latch_ != is_latched_) replace_publisher();
    if (publisher_.subscriber_count() == 0) {
      if (readers_.empty()) return;
      readers_.clear();
      arrivals_.clear();
      last_sequences_.clear();
      // What it keeps would go stale, unseen.
      if (is_latched_) replace_publisher();
      return;
    }
    for (const auto& [kind, service] : wanted_) {
      const auto found = readers_.find(kind);
      if (found != readers_.end() && found->second->service() == service) continue;
      // The new one comes first, so that a writer never seems to have lost its audience.
      auto reader = std::make_unique<Node::Listed<Reader>>(
          node_, kind.from_bridges ? route_.bridge_channel() : route_.ros_channel(),
          ros::info(kind.type), service);
      wait_set_.add(reader->get(), DDS_DATA_AVAILABLE_STATUS);
      if (found != readers_.end()) {
        while (take(kind, *found->second)) continue;
      }
      readers_[kind] = std::move(reader);
    }
  }

  void replace_publisher() {
    publisher_ = Publisher(route_.topic, {.keep_last = wants_latch_});
    is_latched_ = wants_latch_;
  }

  void take_one_of_each() {
    is_drained_ = true;
    for (const auto& [kind, reader] : readers_) is_drained_ &= !take(kind, *reader);
    if (!is_drained_) return;
    std::erase_if(last_sequences_, [&](const auto& entry) {
      return !nodes_.peers().contains(entry.first) && !bridges_.peers().contains(entry.first);
    });
  }

  bool take(const Kind& kind, Reader& reader) {
    std::optional<Reader::Taken> taken = reader.take();
    if (!taken) return false;
    // What a bridge writes for ROS 2 nodes, it writes for us too.
    const auto node = nodes_.peers().find(taken->writer);
    if (node != nodes_.peers().end() && node->second.is_bridge) return true;

    const std::uint64_t sequence = taken->sample.sequence();
    std::uint64_t& last = last_sequences_[taken->writer];
    if (sequence <= last) return true;  // The reader that this one replaced had it.
    if (last != 0) counts_.dropped += sequence - last - 1;
    last = sequence;
    arrivals_.push_back({kind.type, std::move(taken->sample)});
    return true;
  }

  /// False if a lossless subscriber has no room for it yet.
  bool deliver(const Arrival& arrival) {
    try {
      const ros::Decoded decoded = ros::decode(arrival.type, arrival.sample.bytes());
      const std::uint64_t before = publisher_.stats().bytes_published;
      if (const auto tensor = in_place(decoded, arrival.sample)) {
        publisher_.send(
            {&*tensor, 1},
            {.stamp_ns = decoded.stamp_ns, .frame_id = decoded.frame_id, .timeout = patience});
      } else {
        decoded.publish(publisher_, patience);
      }
      ++counts_.carried;
      counts_.bytes += publisher_.stats().bytes_published - before;
    } catch (const TimeoutError&) {
      return false;
    } catch (const LimitError& error) {
      ++counts_.dropped;
      notes_.complain("dropped", concat("dropped a message: ", error.what()));
    } catch (const Error& error) {
      ++counts_.skipped;
      notes_.complain("skipped", concat("skipped a message: ", error.what()));
    }
    return true;
  }

  Node& node_;
  const Route route_;
  const std::size_t depth_;
  Notes notes_;
  Counts counts_;

  WaitSet wait_set_;
  Watcher nodes_;
  Watcher bridges_;
  std::map<Kind, Service> offered_;
  std::map<Kind, Service> wanted_;
  std::map<Kind, std::unique_ptr<Node::Listed<Reader>>> readers_;
  std::map<PeerHandle, std::uint64_t> last_sequences_;
  std::deque<Arrival> arrivals_;
  bool is_drained_ = true;

  Publisher publisher_;
  bool is_latched_ = false;
  bool wants_latch_ = false;
};

}  // namespace

std::unique_ptr<Carrier> make_inbound(Node& node, const Route& route, const Options& options) {
  return std::make_unique<Inbound>(node, route, options);
}

}  // namespace tensorbus::bridge
