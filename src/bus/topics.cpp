#include "tensorbus/topics.hpp"

#include <algorithm>
#include <deque>
#include <map>

#include "bus/bridging.hpp"
#include "bus/control.hpp"
#include "bus/folder.hpp"
#include "bus/names.hpp"
#include "bus/status.hpp"

namespace tensorbus {
namespace {

using namespace detail;

constexpr std::chrono::milliseconds wait_for_answers{500};
// Each question takes a descriptor until it is answered.
constexpr std::size_t most_open_questions = 128;

struct Question {
  PeerName peer;
  Folder::Connection connection;
};

template <class Info>
void hear_answer(const Question& question, Info& info, Deadline& deadline) {
  info.id = question.peer.id;
  info.process = describe_process(question.connection.pid);
  const Descriptor& socket = question.connection.socket;
  try {
    Packet answer;
    if (socket && await_packet(socket, answer, deadline) == Transfer::done) {
      Info answered = info;
      read_status(answer.bytes, answered);
      info = std::move(answered);
    }
  } catch (const Malformed&) {  // NOLINT(bugprone-empty-catch): it is listed as not responding.
  }
}

void add_answer(const Question& question, TopicInfo& topic, Deadline& deadline) {
  if (question.peer.role == Role::publisher) {
    return hear_answer(question, topic.publishers.emplace_back(), deadline);
  }
  SubscriberInfo& subscriber = topic.subscribers.emplace_back();
  subscriber.depth = question.peer.ring.depth;
  subscriber.delivery = question.peer.delivery;
  hear_answer(question, subscriber, deadline);
}

// A publisher cannot see a subscriber's pid across containers, but the subscriber has just told it.
void name_holders(TopicInfo& topic) {
  for (PublisherInfo& publisher : topic.publishers) {
    for (HolderInfo& holder : publisher.holders) {
      for (const SubscriberInfo& subscriber : topic.subscribers) {
        if (subscriber.id == holder.subscriber_id) holder.process = subscriber.process;
      }
    }
  }
}

std::vector<TopicInfo> ask(const Folder& folder, std::vector<Folder::Listed> peers) {
  std::sort(peers.begin(), peers.end(),
            [](const auto& a, const auto& b) { return a.file_name < b.file_name; });

  std::map<std::string, TopicInfo> found;
  std::deque<Question> questions;
  Deadline deadline(wait_for_answers);
  const auto hear_down_to = [&](std::size_t open) {
    for (; questions.size() > open; questions.pop_front()) {
      add_answer(questions.front(), found[questions.front().peer.topic], deadline);
    }
  };
  for (Folder::Listed& peer : peers) {
    Folder::Connection connection = folder.connect(peer.file_name);
    if (!connection.is_alive) continue;
    if (peer.name.version != protocol_version) connection.socket = {};
    if (connection.socket) send_packet(connection.socket, write_control(StatusRequest{}));
    questions.push_back({std::move(peer.name), std::move(connection)});
    hear_down_to(most_open_questions);
  }
  hear_down_to(0);

  std::vector<TopicInfo> listed;
  for (auto& [name, topic] : found) {
    topic.name = name;
    name_holders(topic);
    listed.push_back(std::move(topic));
  }
  return listed;
}

std::vector<Folder::Listed> list_publishers(const Folder& folder, std::string_view topic) {
  std::vector<Folder::Listed> peers = folder.list(canonical_topic(topic));
  std::erase_if(peers, [](const auto& peer) { return peer.name.role != Role::publisher; });
  return peers;
}

}  // namespace

std::vector<TopicInfo> topics() {
  const BusAddress address = BusAddress::from_environment();
  const Folder folder(address);
  return ask(folder, folder.list());
}

std::vector<std::uint64_t> detail::publisher_ids(std::string_view topic) {
  const BusAddress address = BusAddress::from_environment();
  std::vector<std::uint64_t> ids;
  for (const auto& peer : list_publishers(Folder(address), topic)) ids.push_back(peer.name.id);
  std::sort(ids.begin(), ids.end());
  return ids;
}

std::vector<PublisherInfo> detail::describe_publishers(std::string_view topic) {
  const BusAddress address = BusAddress::from_environment();
  const Folder folder(address);
  std::vector<TopicInfo> found = ask(folder, list_publishers(folder, topic));
  if (found.empty()) return {};
  return std::move(found.front().publishers);
}

std::string runtime_folder() {
  const BusAddress address = BusAddress::from_environment();
  const Folder checked(address);
  return address.path();
}

}  // namespace tensorbus
