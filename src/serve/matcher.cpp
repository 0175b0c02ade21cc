#include "serve/matcher.hpp"

#include <algorithm>

#include "tensor/text.hpp"
#include "tensorbus/error.hpp"

namespace tensorbus::detail {
namespace {

constexpr auto relaxed = std::memory_order_relaxed;
constexpr std::chrono::nanoseconds no_wait{0};
// A third of a second of an IMU at 200 Hz, which waits for a camera.
constexpr std::size_t least_window = 64;

}  // namespace

Matcher::Matcher(const ServerOptions& options, std::optional<Device> device)
    : delivery_(options.delivery),
      batch_wait_(options.batch_wait),
      window_(options.match ? std::max(options.depth, least_window) : 1),
      stamps_(options.inputs.size()) {
  if (options.match) tolerance_ = options.match->count();
  SubscriberOptions subscription{options.depth, options.delivery, device, options.spin};
  subscription.max_held += window_;
  for (const InputTopic& input : options.inputs) {
    sources_.push_back({Subscriber(input.topic, subscription)});
  }
}

bool Matcher::wait(Deadline& deadline, const Stream& stream) {
  if (size() == 1) return has(0) || receive(0, deadline.remaining(), stream);
  // A topic that is never quiet must not keep the caller past its time.
  for (std::size_t late_messages = 0; !is_complete();) {
    if (tolerance_) unblock();
    watched_.clear();
    watched_topics_.clear();
    for (std::size_t topic = 0; topic < size(); ++topic) {
      if (!wants_more(topic)) continue;
      watched_.push_back(&sources_[topic].subscriber);
      watched_topics_.push_back(topic);
    }
    Timeout left = deadline.remaining();
    if (left == no_wait && ++late_messages > size() * least_window) return false;
    if (const Timeout batch_left = batch_ ? batch_->remaining() : Timeout()) {
      left = std::min(left.value_or(*batch_left), *batch_left);
    }
    if (const std::optional<std::size_t> ready = wait_any(watched_, left)) {
      receive(watched_topics_[*ready], no_wait, stream);
    } else if (batch_ && batch_->has_passed()) {
      return true;
    } else if (deadline.has_passed()) {
      return false;
    }
  }
  return true;
}

// A match is left at the front of the queues, where it is found again until it is taken.
bool Matcher::is_complete() {
  if (!tolerance_) return std::ranges::none_of(stamps_, &Stamps::empty);
  if (!find_match(stamps_, *tolerance_, chosen_)) return false;
  for (std::size_t topic = 0; topic < size(); ++topic) {
    give_up(topic, chosen_[topic]);
    stamps_[topic].start_lap_at_oldest();
  }
  return true;
}

bool Matcher::wants_more(std::size_t topic) const {
  return sources_[topic].waiting.size() < window_ ||
         (delivery_ == Delivery::latest && !batch_wait_);
}

// Lossless topics wait when their window is full, but not for a partner that cannot come.
void Matcher::unblock() {
  bool is_stuck = true;
  for (std::size_t topic = 0; topic < size(); ++topic) {
    if (!wants_more(topic) && is_passed_over(stamps_, topic, *tolerance_)) give_up(topic, 1);
    is_stuck = is_stuck && !wants_more(topic);
  }
  if (is_stuck) give_up(0, 1);
}

bool Matcher::receive(std::size_t topic, Timeout timeout, const Stream& stream) {
  Source& source = sources_[topic];
  std::optional<Message> message;
  try {
    message = source.subscriber.receive(timeout, stream);
  } catch (const LimitError&) {
    // What waits here is all that its publisher lets one reader hold.
    if (source.waiting.empty()) throw;
    give_up(topic, 1);
  }
  if (!message) return false;
  if (source.waiting.size() == window_) give_up(topic, 1);
  stamps_[topic].push(message->stamp_ns());
  source.waiting.push_back(*std::move(message));
  waiting_.fetch_add(1, relaxed);
  if (batch_wait_ && !batch_) batch_.emplace(batch_wait_).remaining();  // Starts its clock.
  return true;
}

void Matcher::give_up(std::size_t topic, std::size_t count) {
  (tolerance_ ? unmatched_ : replaced_).fetch_add(count, relaxed);
  for (; count > 0; --count) pop(topic);
}

void Matcher::pop(std::size_t topic) {
  sources_[topic].waiting.pop_front();
  stamps_[topic].pop();
  waiting_.fetch_sub(1, relaxed);
}

Message Matcher::take(std::size_t topic) {
  Message message = std::move(sources_[topic].waiting.front());
  sources_[topic].taken = message.sequence();
  pop(topic);
  batch_.reset();
  return message;
}

std::string Matcher::describe_taken(std::size_t topic) const {
  const Source& source = sources_[topic];
  return concat("message ", source.taken, " of ", quote(source.subscriber.topic()));
}

void Matcher::add_counts(ServerStats& stats) const {
  stats.dropped += replaced_.load(relaxed);
  stats.unmatched += unmatched_.load(relaxed);
  if (tolerance_ && sources_.front().subscriber.closed()) stats.unmatched += waiting_.load(relaxed);
  for (const Source& source : sources_) {
    const SubscriberStats counts = source.subscriber.stats();
    stats.received += counts.received;
    stats.dropped += counts.dropped;
    stats.bytes_copied += counts.bytes_copied;
  }
}

void Matcher::close() noexcept {
  for (Source& source : sources_) source.subscriber.close();
}

}  // namespace tensorbus::detail
