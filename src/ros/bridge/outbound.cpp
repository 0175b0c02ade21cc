// From the bus to DDS. It subscribes only while somebody reads on the other side.

#include <algorithm>
#include <array>

#include "ros/bridge/node.hpp"
#include "ros/bridge/route.hpp"
#include "ros/bridge/sources.hpp"
#include "ros/bridge/watcher.hpp"
#include "ros/encode.hpp"
#include "tensor/text.hpp"
#include "tensorbus/subscriber.hpp"

namespace tensorbus::bridge {
namespace {

using namespace std::chrono_literals;
using detail::concat;

// A message of this size takes many packets, and is no use unless all of them arrive.
constexpr std::size_t large_message = 64 << 10;
constexpr std::size_t most_unconfirmed_bytes = 4 << 20;

/// One DDS writer: that for bridges, or that for ROS 2 nodes which read one type.
struct Outlet {
  ros::Type type;
  bool for_bridges = false;
  std::unique_ptr<Node::Listed<Writer>> writer;
  std::size_t readers = 0;
  // Since the readers last confirmed everything.
  std::size_t large_messages = 0;
  std::size_t large_bytes = 0;
};

class Outbound final : public Carrier {
 public:
  Outbound(Node& node, const Route& route, const Options& options)
      : node_(node),
        route_(route),
        depth_(options.depth),
        encoding_{.bgr = options.bgr, .padded = true},
        notes_(options.report, route.title()),
        counts_{.route = route.title()},
        wait_set_(node.participant()),
        ros_readers_(node.participant(), wait_set_, Watcher::Side::readers, route.ros_channel()),
        sources_(route.topic) {
    outlets_.push_back({.type = ros::Type::tensors, .for_bridges = true});
    if (route.type) offer(*route.type);
    follow_peers();
  }

  void step() override {
    if (subscriber_) {
      // DDS cannot wake this wait, and a reader of a new type should not be kept long.
      wait_any(std::array{&*subscriber_}, patience / 4);
    } else {
      wait_set_.wait(patience);
    }
    follow_peers();
    if (!subscriber_ || !link_has_room()) return;
    if (const auto message = subscriber_->receive(0ns)) send(ros::Sample(*message));
  }

  Counts counts() const override {
    Counts counts = counts_;
    if (subscriber_) counts.dropped += subscriber_->dropped();
    return counts;
  }

 private:
  void follow_peers() {
    sources_.update(subscriber_ ? subscriber_->publisher_count() : 0);
    if (ros_readers_.update()) serve_ros_readers();
    if (outlets_.size() == 1 && sources_.type()) offer(*sources_.type());

    const bool latched = sources_.latched() || wants_latched();
    std::size_t readers = 0;
    for (Outlet& outlet : outlets_) {
      // While it is read, a writer only gains service: to replace it disturbs its readers.
      const bool was_latched = outlet.writer && outlet.writer->service().latched;
      const bool needs_latch = outlet.for_bridges ? sources_.latched() : latched;
      if (!outlet.writer || (needs_latch && !was_latched)) open(outlet, needs_latch);
      count_readers(outlet);
      readers += outlet.readers;
    }
    if (readers > 0 && !subscriber_) {
      subscriber_.emplace(route_.topic,
                          SubscriberOptions{.depth = depth_, .device = Device::cpu()});
    } else if (readers == 0 && subscriber_) {
      unsubscribe();
      // What a latched writer keeps would go stale, unseen.
      for (Outlet& outlet : outlets_) {
        if (outlet.writer->service().latched) open(outlet, sources_.latched());
      }
    }
  }

  void serve_ros_readers() {
    for (const auto& [handle, reader] : ros_readers_.peers()) {
      if (reader.is_bridge) continue;
      if (reader.is_timed) {
        notes_.complain("timed",
                        "a node subscribes with a deadline or a liveliness, which the bridge "
                        "cannot promise, and gets nothing");
      }
      const auto type = ros::find_type(reader.type_name);
      if (type && carries(Direction::to_ros, *type) && route_.type.value_or(*type) == *type) {
        offer(*type);
        continue;
      }
      notes_.complain("type", concat("a node subscribes with the type ",
                                     detail::quote(reader.type_name), ", and gets nothing"));
    }
  }

  bool wants_latched() const {
    return std::ranges::any_of(ros_readers_.peers(), [](const auto& entry) {
      return entry.second.latched && !entry.second.is_bridge;
    });
  }

  void offer(ros::Type type) {
    const auto has_it = [&](const Outlet& one) { return !one.for_bridges && one.type == type; };
    if (std::ranges::any_of(outlets_, has_it)) return;
    outlets_.push_back({.type = type});
    notes_.say(concat("offering ", ros::info(type).name));
  }

  // A reliable writer serves best-effort readers too.
  void open(Outlet& outlet, bool latched) {
    outlet = {.type = outlet.type,
              .for_bridges = outlet.for_bridges,
              .writer = std::make_unique<Node::Listed<Writer>>(
                  node_, outlet.for_bridges ? route_.bridge_channel() : route_.ros_channel(),
                  ros::info(outlet.type), Service{.latched = latched, .depth = depth_})};
    wait_set_.add(outlet.writer->get(), DDS_PUBLICATION_MATCHED_STATUS);
    // Only a new subscriber gets a publisher's kept message again.
    if (has_taken_kept_message_) unsubscribe();
  }

  void unsubscribe() {
    counts_ = counts();
    subscriber_.reset();
    has_taken_kept_message_ = false;
  }

  // A bridge that reads the ROS channel does so for the sake of other publishers.
  void count_readers(Outlet& outlet) {
    outlet.readers = std::ranges::count_if(outlet.writer->readers(), [&](PeerHandle handle) {
      const auto found = ros_readers_.peers().find(handle);
      return outlet.for_bridges ||
             (found != ros_readers_.peers().end() && !found->second.is_bridge);
    });
  }

  // On a link that is too slow, each frame would be pushed out of the writer's history before its
  // lost packets are repaired, and none would arrive. So frames wait on the bus, whose queue drops
  // them whole. That is done only for a sole reader: of several, one that is gone would stop all.
  bool link_has_room() {
    const auto is_read = [](const Outlet& outlet) { return outlet.readers > 0; };
    if (std::ranges::count_if(outlets_, is_read) > 1) return true;
    Outlet& outlet = *std::ranges::find_if(outlets_, is_read);
    const bool must_wait = outlet.readers == 1 && (outlet.large_messages >= depth_ ||
                                                   outlet.large_bytes >= most_unconfirmed_bytes);
    return is_confirmed(outlet, must_wait ? patience / 4 : 0ms) || !must_wait;
  }

  // While other outlets are read nothing waits, so one whose history is full is passed over. Not a
  // latched one, which must end with the last message.
  bool is_behind(Outlet& outlet) const {
    return !is_confirmed(outlet, 0ms) && outlet.large_messages >= depth_ && outlet.readers == 1 &&
           !outlet.writer->service().latched;
  }

  static bool is_confirmed(Outlet& outlet, std::chrono::nanoseconds timeout) {
    if (outlet.large_messages > 0 && !outlet.writer->wait_for_readers(timeout)) return false;
    outlet.large_messages = outlet.large_bytes = 0;
    return true;
  }

  void send(const ros::Sample& sample) {
    has_taken_kept_message_ |= sources_.latched();
    bool was_carried = false;
    bool was_dropped = false;
    bool was_skipped = false;
    for (Outlet& outlet : outlets_) {
      if (outlet.readers == 0 && !outlet.writer->service().latched) continue;
      if (is_behind(outlet)) {
        was_dropped = true;
        continue;
      }
      try {
        write(outlet, ros::encode(outlet.type, sample, encoding_));
        was_carried = true;
      } catch (const Error& error) {
        notes_.complain("skipped", concat("skipped a message: ", error.what()));
        was_skipped = true;
      }
    }
    counts_.dropped += was_dropped;
    counts_.skipped += was_skipped;
    if (!was_carried) return;
    ++counts_.carried;
    for (const NamedTensor& named : sample.tensors) counts_.bytes += named.tensor.nbytes();
  }

  static void write(Outlet& outlet, const ros::Encoded& message) {
    outlet.writer->write(message);
    if (message.size() < large_message) return;
    ++outlet.large_messages;
    outlet.large_bytes += message.size();
  }

  Node& node_;
  const Route route_;
  const std::size_t depth_;
  const ros::EncodeOptions encoding_;
  Notes notes_;
  Counts counts_;

  WaitSet wait_set_;
  Watcher ros_readers_;
  std::vector<Outlet> outlets_;

  Sources sources_;
  std::optional<Subscriber> subscriber_;
  bool has_taken_kept_message_ = false;
};

}  // namespace

std::unique_ptr<Carrier> make_outbound(Node& node, const Route& route, const Options& options) {
  return std::make_unique<Outbound>(node, route, options);
}

}  // namespace tensorbus::bridge
