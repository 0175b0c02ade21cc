#include <memory>

#include "cli/commands.hpp"
#include "cli/json.hpp"
#include "tensor/text.hpp"
#include "tensorbus/topics.hpp"

namespace tensorbus::cli {
namespace {

using detail::concat;

Json describe(const PublisherInfo& publisher) {
  Json json = describe_process(publisher);
  if (!publisher.responding) return json;
  json["device"] = publisher.device;
  json["published"] = publisher.stats.published;
  json["bytes_published"] = publisher.stats.bytes_published;
  json["bytes_copied"] = publisher.stats.bytes_copied;
  json["tensors"] = Json::object();
  for (const auto& [name, shape, dtype] : publisher.last_message) {
    json["tensors"][name] = {{"dtype", dtype.name()},
                             {"shape", std::vector<std::int64_t>(shape.begin(), shape.end())}};
  }
  return json;
}

Json describe(const SubscriberInfo& subscriber) {
  Json json = describe_process(subscriber);
  if (!subscriber.responding) return json;
  json["delivery"] = subscriber.delivery == Delivery::latest ? "latest" : "lossless";
  json["depth"] = subscriber.depth;
  json["received"] = subscriber.stats.received;
  json["dropped"] = subscriber.stats.dropped;
  json["bytes_copied"] = subscriber.stats.bytes_copied;
  return json;
}

template <class Peer>
Json describe_all(const std::vector<Peer>& peers) {
  Json list = Json::array();
  for (const Peer& peer : peers) list.push_back(describe(peer));
  return list;
}

std::string last_message(const TopicInfo& topic) {
  for (const PublisherInfo& publisher : topic.publishers) {
    std::string text;
    for (const auto& [name, shape, dtype] : publisher.last_message) {
      text += concat(text.empty() ? "" : ", ", name, ": ", dtype, ' ', shape);
    }
    if (!text.empty()) return printable(concat(text, " on ", publisher.device));
  }
  return "-";
}

void list(bool json) {
  const std::vector<TopicInfo> live = topics();
  if (json) {
    Json all = Json::array();
    for (const TopicInfo& topic : live) {
      all.push_back({{"name", topic.name},
                     {"publishers", describe_all(topic.publishers)},
                     {"subscribers", describe_all(topic.subscribers)}});
    }
    print_json(all);
  } else if (live.empty()) {
    report("no topic is live");
  } else {
    std::vector<std::vector<std::string>> rows{
        {"TOPIC", "PUBLISHERS", "SUBSCRIBERS", "LAST MESSAGE"}};
    for (const TopicInfo& topic : live) {
      rows.push_back({printable(topic.name), concat(topic.publishers.size()),
                      concat(topic.subscribers.size()), last_message(topic)});
    }
    print_table(rows);
  }
}

}  // namespace

void add_list(CLI::App& app) {
  const auto json = std::make_shared<bool>(false);
  CLI::App& command = *app.add_subcommand("list", "List the live topics");
  command.add_flag("--json", *json, "Print JSON, with each publisher and subscriber");
  command.callback([json] { list(*json); });
}

}  // namespace tensorbus::cli
