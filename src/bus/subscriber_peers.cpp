#include <sys/epoll.h>

#include <algorithm>

#include "bus/status.hpp"
#include "bus/subscriber_core.hpp"

namespace tensorbus::detail {
namespace {

// A publisher that is stopped does not answer, and sends nothing either. It opens the link when it
// goes on.
constexpr std::chrono::milliseconds wait_for_answers{500};

PeerName name_for(std::string_view topic, const SubscriberOptions& options) {
  if (options.depth < 1 || options.depth > limits::depth) {
    fail<ArgumentError>("depth must be from 1 to ", limits::depth, ", not ", options.depth);
  }
  if (options.max_held < 1 || options.max_held > limits::held) {
    fail<ArgumentError>("max_held must be from 1 to ", limits::held, ", not ", options.max_held);
  }
  if (options.spin.count() < 0) fail<ArgumentError>("spin must not be negative");
  return {.role = Role::subscriber,
          .topic = canonical_topic(topic),
          .id = LocalChannels::instance().new_subscriber_id(),
          .ring = {options.depth, options.max_held},
          .delivery = options.delivery,
          .device = options.device ? Backend::of(*options.device).id(*options.device) : 0};
}

Folder::Connection introduce(const PeerName& subscriber, const Folder& folder,
                             const Folder::Listed& publisher) {
  Folder::Connection connection = folder.connect(publisher.file_name);
  if (connection.socket) send_packet(connection.socket, write_control(Introduction{subscriber.id}));
  return connection;
}

}  // namespace

SubscriberCore::SubscriberCore(std::string_view topic, const SubscriberOptions& options)
    : Endpoint(name_for(topic, options)), options_(options) {}

void SubscriberCore::start() {
  std::vector<Folder::Connection> calls;
  Lock lock(mutex_);
  {
    const Folder folder(address_);
    for (const auto& publisher : join(folder)) calls.push_back(introduce(name_, folder, publisher));
  }
  lock.unlock();
  Deadline deadline(wait_for_answers);
  for (Folder::Connection& call : calls) {
    Packet answer;
    if (!call.socket || await_packet(call.socket, answer, deadline) != Transfer::done) continue;
    call.socket = {};
    if (const std::string refusal = read_refusal(answer.bytes); !refusal.empty()) {
      fail<Error>("the publisher of ", quote(topic()), " in ", name_of(describe_process(call.pid)),
                  " cannot take another subscriber: ", refusal);
    }
  }
  lock.lock();
  answer_callers();
}

void SubscriberCore::find_missed_peers(const Folder& folder) {
  for (const Folder::Listed& peer : folder.list(topic())) {
    if (peer.name.role == Role::publisher && peer.name.version == protocol_version) {
      introduce(name_, folder, peer);
    }
  }
}

void SubscriberCore::on_call(Descriptor& socket, const Control& control, Packet& packet) {
  const auto* hello = std::get_if<Hello>(&control);
  if (!hello) throw Malformed("it took a subscriber for a publisher");
  if (name_.device != 0 && hello->device != name_.device && hello->device != host_id) {
    throw Malformed("it offers memory on another GPU than was asked for");
  }
  const auto inlet = std::make_shared<Inlet>(name_, std::move(socket), *hello, packet, held_);
  wakeups_.add(inlet->bell());
  inlets_.push_back(inlet);
  inlet->set_state(ReaderState::joined);
  attend_to(*inlet);
  settle();
}

void SubscriberCore::attend_to(Inlet& inlet) {
  try {
    inlet.read_control_packets();
    if (!inlet.has_ended()) return;
    // It may have died between queueing a message and waking us.
    if (slept_on_) slept_on_->end_sleep();
    tidy_ended();
  } catch (const Malformed& error) {
    cut_off(inlet, error);
  }
}

bool SubscriberCore::on_link_event(int fd) {
  for (const auto& inlet : inlets_) {
    if (inlet->socket().get() != fd) continue;
    attend_to(*std::shared_ptr(inlet));
    if (pollers_ > 0) settle();
    return true;
  }
  return false;
}

void SubscriberCore::on_tick() {
  for (const auto& inlet : std::vector(inlets_)) {
    if (inlet->has_unread_control()) attend_to(*inlet);
  }
}

void SubscriberCore::remove(Inlet& inlet) {
  const auto found = std::find_if(inlets_.begin(), inlets_.end(),
                                  [&](const auto& listed) { return listed.get() == &inlet; });
  if (found == inlets_.end()) return;
  wakeups_.remove(inlet.bell());
  stats_.dropped += inlet.leave();
  inlets_.erase(found);
}

void SubscriberCore::cut_off(Inlet& inlet, const Malformed& error) {
  on_problem(concat("the publisher in ", name_of(describe_process(inlet.pid())),
                    " broke the protocol and was cut off: ", error.what()));
  remove(inlet);
}

// Publishers that have ended share one queue's depth, or one that keeps restarting would pile up
// memory at a subscriber that is not receiving.
void SubscriberCore::tidy_ended() {
  find_next();
  if (options_.delivery == Delivery::lossless) return;
  std::size_t room = options_.depth;
  for (const auto& inlet : std::vector(inlets_.rbegin(), inlets_.rend())) {
    if (!inlet->has_ended()) continue;
    std::size_t queued = inlet->queued();
    try {
      for (; queued > room; --queued) inlet->discard();
    } catch (const Malformed& error) {
      cut_off(*inlet, error);
    }
    room -= std::min(queued, room);
  }
  find_next();
}

void SubscriberCore::on_problem(const std::string& problem) {
  problem_ = problem;
  if (sleepers_ > 0 || pollers_ > 0) nudge();
}

SubscriberStats SubscriberCore::current_stats() {
  find_next();
  SubscriberStats stats = stats_;
  for (const auto& inlet : inlets_) stats.dropped += inlet->dropped();
  stats.held = held_->load(std::memory_order_relaxed);
  return stats;
}

SubscriberStats SubscriberCore::stats() {
  const std::lock_guard lock(mutex_);
  return current_stats();
}

std::size_t SubscriberCore::publisher_count() const {
  const std::lock_guard lock(mutex_);
  return std::count_if(inlets_.begin(), inlets_.end(),
                       [](const auto& inlet) { return !inlet->has_ended(); });
}

std::string SubscriberCore::status() {
  SubscriberInfo info;
  info.stats = current_stats();
  info.latency = latency_.histogram();
  return write_status(info);
}

void SubscriberCore::close() noexcept {
  const std::lock_guard lock(mutex_);
  if (closed_) return;
  leave();
  find_next();
  while (!inlets_.empty()) remove(*inlets_.back());
  nudge();
}

}  // namespace tensorbus::detail
