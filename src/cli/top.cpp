#include <unistd.h>

#include <charconv>
#include <cmath>
#include <iomanip>
#include <map>
#include <memory>

#include "cli/commands.hpp"
#include "cli/interrupt.hpp"
#include "cli/json.hpp"
#include "cli/options.hpp"
#include "serve/setting_values.hpp"
#include "tensor/text.hpp"
#include "tensorbus/error.hpp"
#include "tensorbus/topics.hpp"

namespace tensorbus::cli {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;
using detail::concat;
using Table = std::vector<std::vector<std::string>>;

struct Settings {
  std::chrono::nanoseconds interval = 1s;
  std::optional<std::uint64_t> count;
  bool json = false;
};

/// Turns each peer's totals into figures for the time since the last look.
class Meter {
 public:
  Json look() {
    const auto now = Clock::now();
    seconds_ = std::chrono::duration<double>(now - std::exchange(looked_at_, now)).count();
    earlier_publishers_ = std::exchange(publishers_, {});
    earlier_subscribers_ = std::exchange(subscribers_, {});
    Json all = Json::array();
    for (const TopicInfo& topic : topics()) {
      Json entry{
          {"name", topic.name}, {"publishers", Json::array()}, {"subscribers", Json::array()}};
      for (const auto& peer : topic.publishers) entry["publishers"].push_back(measure(peer));
      for (const auto& peer : topic.subscribers) entry["subscribers"].push_back(measure(peer));
      all.push_back(std::move(entry));
    }
    return all;
  }

 private:
  double per_second(std::uint64_t now, std::uint64_t before) const {
    return static_cast<double>(now - std::min(now, before)) / seconds_;
  }

  Json measure(const PublisherInfo& publisher) {
    Json json = describe_process(publisher);
    if (!publisher.responding) return json;
    const PublisherStats& stats = publishers_[publisher.id] = publisher.stats;
    if (const auto before = earlier_publishers_.find(publisher.id);
        before != earlier_publishers_.end()) {
      json["hz"] = per_second(stats.published, before->second.published);
      json["bytes_per_s"] = per_second(stats.bytes_published, before->second.bytes_published);
    }
    json.update({{"device", publisher.device},
                 {"bytes_copied", stats.bytes_copied},
                 {"pool_bytes", stats.pool_bytes},
                 {"memory_limit", stats.memory_limit},
                 {"holders", Json::array()}});
    for (const HolderInfo& holder : publisher.holders) {
      json["holders"].push_back({{"pid", holder.process.pid},
                                 {"process", holder.process.name},
                                 {"held", holder.held},
                                 {"queued", holder.queued},
                                 {"bytes", holder.bytes}});
    }
    return json;
  }

  Json measure(const SubscriberInfo& subscriber) {
    Json json = describe_process(subscriber);
    if (!subscriber.responding) return json;
    const SubscriberStats& stats = (subscribers_[subscriber.id] = subscriber).stats;
    if (const auto found = earlier_subscribers_.find(subscriber.id);
        found != earlier_subscribers_.end()) {
      const SubscriberInfo& before = found->second;
      json["hz"] = per_second(stats.received, before.stats.received);
      json["bytes_per_s"] = per_second(stats.bytes_received, before.stats.bytes_received);
      if (stats.received > before.stats.received) {
        const LatencyHistogram recent = subscriber.latency.since(before.latency);
        json["p50_us"] = recent.quantile_ns(0.5) / 1000;
        json["p99_us"] = recent.quantile_ns(0.99) / 1000;
      }
    }
    json.update({{"dropped", stats.dropped},
                 {"copies", stats.copies},
                 {"bytes_copied", stats.bytes_copied}});
    return json;
  }

  Clock::time_point looked_at_;
  double seconds_ = 0;
  std::map<std::uint64_t, PublisherStats> publishers_, earlier_publishers_;
  std::map<std::uint64_t, SubscriberInfo> subscribers_, earlier_subscribers_;
};

std::string number(const Json& peer, const char* key, int decimals) {
  if (!peer.contains(key)) return "-";
  return concat(std::fixed, std::setprecision(decimals), peer[key].get<double>());
}

std::string bytes(const Json& peer, const char* key) {
  return peer.contains(key) ? detail::format_bytes(peer[key].get<std::size_t>()) : "-";
}

std::string process(const Json& peer) {
  return concat(peer["pid"].get<int>(), ' ', printable(peer["process"].get<std::string>()),
                peer.value("responding", true) ? "" : " (no answer)");
}

void print_tables(const Json& live) {
  Table traffic{
      {"TOPIC", "ROLE", "PROCESS", "HZ", "BYTES/S", "P50 US", "P99 US", "DROPPED", "COPIED"}};
  Table memory{{"TOPIC", "DEVICE", "PROCESS", "MEMORY", ""}};
  for (const Json& topic : live) {
    const std::string name = printable(topic["name"].get<std::string>());
    const auto add_traffic = [&](const char* role, const Json& peer) {
      traffic.push_back({name, role, process(peer), number(peer, "hz", 1),
                         bytes(peer, "bytes_per_s"), number(peer, "p50_us", 1),
                         number(peer, "p99_us", 1), number(peer, "dropped", 0),
                         bytes(peer, "bytes_copied")});
    };
    for (const Json& publisher : topic["publishers"]) {
      add_traffic("pub", publisher);
      if (!publisher.contains("holders")) continue;
      memory.push_back({name, publisher["device"], process(publisher),
                        bytes(publisher, "pool_bytes"),
                        "in its pool, of at most " + bytes(publisher, "memory_limit")});
      for (const Json& holder : publisher["holders"]) {
        memory.push_back({"", "", process(holder), bytes(holder, "bytes"),
                          concat("of that: ", number(holder, "held", 0), " held, ",
                                 number(holder, "queued", 0), " queued")});
      }
    }
    for (const Json& subscriber : topic["subscribers"]) add_traffic("sub", subscriber);
  }
  // On a terminal each look replaces the last.
  print(isatty(STDOUT_FILENO) ? "\x1b[H\x1b[2J" : "");
  if (live.empty()) return print("no topic is live");
  print_table(traffic);
  print("");
  print_table(memory);
}

/// A bare number is seconds, as for `top` and `watch`.
std::chrono::nanoseconds parse_interval(const std::string& text) {
  double seconds = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), seconds);
  const bool is_bare = error == std::errc{} && *end == '\0' && seconds >= 0 && seconds < 1e9;
  const auto interval = detail::parse_time(is_bare ? text + "s" : text);
  if (interval < 10ms || interval > 24h) {
    detail::fail<ArgumentError>("expected from 10ms to 86400s, but got ", detail::quote(text));
  }
  return interval;
}

void top(const Settings& settings) {
  const OnInterrupt interrupt([] {});
  Meter meter;
  meter.look();
  for (std::uint64_t shown = 0;
       shown != settings.count && sleep_until(Clock::now() + settings.interval); ++shown) {
    settings.json ? print_json(meter.look()) : print_tables(meter.look());
  }
}

}  // namespace

void add_top(CLI::App& app) {
  const auto settings = std::make_shared<Settings>();
  CLI::App& command = *app.add_subcommand("top", "Watch rates, latency, drops, copies and memory");
  const auto read_interval = [settings](const std::string& text) {
    settings->interval = parse_interval(text);
  };
  add_value(command, "--interval", read_interval, "The time between looks; by default 1s")
      ->type_name("TIME");
  add_number(command, "--count", settings->count, 1, "End after this many looks");
  command.add_flag("--json", settings->json, "Print one line of JSON for each look");
  command.callback([settings] { top(*settings); });
}

}  // namespace tensorbus::cli
