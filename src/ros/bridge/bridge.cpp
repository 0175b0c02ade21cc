#include "ros/bridge/bridge.hpp"

#include <dds/version.h>

#include <atomic>
#include <future>
#include <set>
#include <thread>

#include "bus/bridging.hpp"
#include "ros/bridge/claims.hpp"
#include "ros/bridge/node.hpp"
#include "ros/bridge/route.hpp"
#include "tensor/text.hpp"

namespace tensorbus::bridge {
namespace {

std::vector<Route> read_routes(const Options& options) {
  std::vector<Route> routes;
  routes.reserve(options.to_ros.size() + options.from_ros.size());
  for (const auto& text : options.to_ros) routes.emplace_back(Direction::to_ros, text);
  for (const auto& text : options.from_ros) routes.emplace_back(Direction::from_ros, text);
  if (routes.empty()) throw ArgumentError("name a topic to carry, with --to-ros or --from-ros");
  std::set<std::string> titles;
  for (const Route& route : routes) {
    if (!titles.insert(route.title()).second)
      throw ArgumentError(route.title() + " is named twice");
  }
  return routes;
}

class CycloneBridge final : public Bridge {
 public:
  explicit CycloneBridge(const Options& options) : notes_(options.report, "bridge") {
    const std::vector<Route> routes = read_routes(options);
    const std::string name = full_ros_name(options.node);
    const Network network(options.network);
    const Security security;
    for (const Route& route : routes) claims_.add(route, network.domain);

    // What came from the network is thereby never sent back to it.
    detail::skip_own_subscribers();
    node_.emplace(name, network, security, options.report);
    point_out_relays(routes);
    for (const Route& route : routes) {
      const auto make = route.direction == Direction::to_ros ? make_outbound : make_inbound;
      carriers_.push_back(make(*node_, route, options));
    }
    greeting_ = detail::concat(name, " is up in ROS domain ", network.domain, ", ",
                               security.is_on() ? "with DDS Security, " : "", network.description);
  }

  void run() override {
    notes_.say(greeting_);
    std::vector<std::future<void>> threads;
    try {
      for (const auto& carrier : carriers_) {
        threads.push_back(std::async(std::launch::async, [&] { drive(*carrier); }));
      }
      while (!is_stopping_) node_->tend(Carrier::patience);
    } catch (...) {
      stop();
      throw;
    }
    for (auto& thread : threads) thread.get();
  }

  void stop() override { is_stopping_ = true; }

  std::vector<Counts> counts() const override {
    std::vector<Counts> all;
    all.reserve(carriers_.size());
    for (const auto& carrier : carriers_) all.push_back(carrier->counts());
    return all;
  }

 private:
  // Under one name, two such routes are a topic that goes both ways, and nobody expects an echo.
  void point_out_relays(const std::vector<Route>& routes) const {
    for (const Route& in : routes) {
      for (const Route& out : routes) {
        if (in.direction != Direction::from_ros || out.direction != Direction::to_ros) continue;
        if (in.topic != out.topic || in.ros_name == out.ros_name) continue;
        notes_.say(detail::concat("what comes from ", in.ros_name, " is not sent on to ",
                                  out.ros_name, ", since it could loop. To pass it on, give each ",
                                  "route a bridge and a ROS_DOMAIN_ID of its own"));
      }
    }
  }

  void drive(Carrier& carrier) {
    try {
      while (!is_stopping_) step(carrier);
    } catch (...) {
      stop();
      throw;
    }
  }

  // The bus's errors pass: a peer that cannot be read, a limit on memory or descriptors.
  void step(Carrier& carrier) {
    try {
      carrier.step();
    } catch (const DdsError&) {
      throw;
    } catch (const Error& error) {
      const std::string route = carrier.counts().route;
      notes_.complain(route, route + ": " + error.what());
      std::this_thread::sleep_for(Carrier::patience);
    }
  }

  Notes notes_;
  std::string greeting_;
  Claims claims_;
  std::optional<Node> node_;
  std::vector<std::unique_ptr<Carrier>> carriers_;
  std::atomic<bool> is_stopping_{false};
};

std::unique_ptr<Bridge> open(const Options& options) {
  return std::make_unique<CycloneBridge>(options);
}

}  // namespace

extern "C" TENSORBUS_API const Module tensorbus_bridge_module{DDS_VERSION, open};

}  // namespace tensorbus::bridge
