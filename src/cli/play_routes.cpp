#include "cli/play_routes.hpp"

#include "cli/interrupt.hpp"
#include "cli/output.hpp"
#include "cli/reminder.hpp"
#include "tensor/text.hpp"

namespace tensorbus::cli {
namespace {

using detail::concat;
using detail::fail;
using detail::quote;

using Topics = std::map<std::string, bool>;  // Whether each can be played.

Topics topics_of(const Bag& bag) {
  Topics topics;
  for (const Bag::Part& part : bag.parts) {
    for (const auto& [id, channel] : part.survey.channels) {
      topics[ros::topic_of(channel)] |= ros::Form::of(channel).has_value();
    }
  }
  return topics;
}

/// The topic, as the bus names it.
std::string require_topic(const Topics& topics, const char* option, std::string_view typed) {
  std::string name = ros::without_leading_slashes(typed);
  if (const auto found = topics.find(name); found != topics.end() && found->second) return name;
  std::string known;
  for (const auto& [topic, playable] : topics) {
    if (playable) known += concat(known.empty() ? "" : ", ", quote(topic));
  }
  fail<ArgumentError>(
      option, ": ", quote(typed),
      topics.contains(name) ? " is of a type that is not played" : " is not in the recording",
      "; it has ", known.empty() ? "nothing to play" : known);
}

}  // namespace

Routes::Routes(const Bag& bag, const Choice& choice) {
  const Topics topics = topics_of(bag);
  for (const std::string& topic : choice.topics) {
    chosen_.insert(require_topic(topics, "--topic", topic));
  }
  for (const std::string_view remap : choice.remaps) {
    // ROS users write OLD:=NEW.
    const std::size_t equals = remap.find('=');
    if (equals == std::string_view::npos || equals == 0) {
      fail<ArgumentError>("--remap: expected OLD=NEW, but got ", quote(remap));
    }
    const std::string_view old = remap.substr(0, equals - (remap[equals - 1] == ':' ? 1 : 0));
    const std::string name = ros::without_leading_slashes(remap.substr(equals + 1));
    if (!new_names_.emplace(require_topic(topics, "--remap", old), name).second) {
      fail<ArgumentError>("--remap: ", quote(old), " is renamed twice");
    }
  }
  for (const Bag::Part& part : bag.parts) {
    Table& table = tables_.emplace_back();
    for (const auto& [id, channel] : part.survey.channels) {
      table[id] = route_for(channel, choice.device);
    }
  }
}

std::optional<Routes::Route> Routes::route_for(const mcap::Channel& channel, Device device) {
  const std::string topic = ros::topic_of(channel);
  if (!chosen_.empty() && !chosen_.contains(topic)) return {};
  const auto skip = [&](const auto&... reason) {
    const std::string line = concat("skipping ", quote(topic), ": ", reason...);
    if (reported_.insert(line).second) report(line);
    return std::nullopt;
  };
  const std::optional<ros::Form> form = ros::Form::of(channel);
  if (!form && channel.encoding != "cdr") {
    return skip("its messages are ", quote(channel.encoding), ", not those of ROS 2");
  }
  if (!form) return skip(quote(channel.type), " is no image, point cloud or tensor");

  const auto renamed = new_names_.find(topic);
  const std::string& name = renamed == new_names_.end() ? topic : renamed->second;
  try {
    const PublisherOptions options{.device = device};
    return Route{*form, &publishers_.try_emplace(name, name, options).first->second};
  } catch (const ArgumentError& error) {
    if (renamed != new_names_.end()) fail<ArgumentError>("--remap: ", error.what());
    return skip(error.what(), "; --remap gives it another name");
  }
}

bool Routes::wait_for_subscribers(std::size_t count) const {
  const Reminder reminder = remind_of_wait(count);
  while (true) {
    std::size_t found = 0;
    for (const auto& [name, publisher] : publishers_) found += publisher.subscriber_count();
    if (found >= count) return true;
    if (!sleep_until(std::chrono::steady_clock::now() + std::chrono::milliseconds(10)))
      return false;
  }
}

void Routes::close() {
  for (auto& [name, publisher] : publishers_) publisher.close();
}

}  // namespace tensorbus::cli
