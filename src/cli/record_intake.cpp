#include "cli/record_intake.hpp"

#include <algorithm>

#include "cli/output.hpp"
#include "tensorbus/error.hpp"

namespace tensorbus::cli {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t max_waiting = 16384;
/// Messages up to this size find room even while a camera has filled the buffer.
constexpr std::size_t small_bytes = 4096;

std::size_t bytes_of(const Message& message) {
  std::size_t bytes = 0;
  for (std::size_t index = 0; index < message.size(); ++index) bytes += message.at(index).nbytes();
  return bytes;
}

/// With `latest` the bus's queue fills only while this thread gets no processor, so it can be deep.
/// With `lossless` it is full whenever the disk is behind.
std::size_t depth_for(Delivery delivery) {
  return delivery == Delivery::latest ? limits::depth : 4;
}

}  // namespace

Intake::Intake(const std::vector<std::string>& names, const Options& options,
               std::atomic<bool>& stop)
    : options_(options),
      clock_offset_(std::chrono::system_clock::now().time_since_epoch() -
                    Clock::now().time_since_epoch()),
      stop_(stop) {
  for (const std::string& name : names) {
    Subscriber subscriber(name, {.depth = depth_for(options.delivery),
                                 .delivery = options.delivery,
                                 .device = Device::cpu(),
                                 .max_held = 2 * max_waiting});
    if (std::ranges::count(subscribers_, subscriber.topic(), &Subscriber::topic) > 0) continue;
    subscribers_.push_back(std::move(subscriber));
  }
  dropped_here_.resize(subscribers_.size());
  dropped_by_bus_.resize(subscribers_.size());
  thread_ = std::thread([this] { receive_all(); });
}

Intake::~Intake() {
  stop_ = true;
  {
    const std::lock_guard lock(mutex_);
    abandoned_ = true;
    waiting_.clear();
  }
  changed_.notify_all();
  thread_.join();
}

std::vector<std::string> Intake::topics() const {
  std::vector<std::string> names;
  names.reserve(subscribers_.size());
  for (const Subscriber& subscriber : subscribers_) names.push_back(subscriber.topic());
  return names;
}

bool Intake::has_room_for(std::size_t bytes) const {
  if (waiting_.empty()) return true;
  return waiting_.size() < max_waiting &&
         (bytes <= small_bytes || waiting_bytes_ + bytes <= options_.buffer_bytes);
}

bool Intake::receive_from(std::size_t topic) {
  std::optional<Message> message;
  try {
    message = subscribers_[topic].receive(0s);
  } catch (const LimitError&) {
    // Our share of the publisher's memory is taken, until a message has been written.
    std::this_thread::sleep_for(1ms);
  } catch (const Error& error) {
    report(error.what());
  }
  const std::chrono::nanoseconds now = Clock::now().time_since_epoch() + clock_offset_;
  const std::uint64_t dropped = subscribers_[topic].dropped();

  std::unique_lock lock(mutex_);
  dropped_by_bus_[topic] = dropped;
  if (!message) return false;
  const std::size_t bytes = bytes_of(*message);
  if (options_.delivery == Delivery::lossless) {
    changed_.wait(lock, [&] { return has_room_for(bytes); });
  }
  if (abandoned_ || !has_room_for(bytes)) {
    ++dropped_here_[topic];
    return false;
  }
  last_time_ns_ = std::max<std::uint64_t>(now.count(), last_time_ns_ + 1);
  waiting_.push_back({std::move(*message), topic, last_time_ns_});
  waiting_bytes_ += bytes;
  changed_.notify_all();
  return true;
}

std::uint64_t Intake::received() const {
  std::uint64_t count = 0;
  for (const Subscriber& subscriber : subscribers_) count += subscriber.stats().received;
  return count;
}

void Intake::receive_all() {
  std::vector<Subscriber*> all;
  all.reserve(subscribers_.size());
  for (Subscriber& subscriber : subscribers_) all.push_back(&subscriber);
  std::uint64_t added = 0;
  const auto receive_next = [&](Timeout timeout) {
    const std::optional<std::size_t> ready =
        added == options_.count ? std::nullopt : wait_any(all, timeout);
    if (ready && receive_from(*ready)) ++added;
    return ready.has_value();
  };
  try {
    while (!stop_ && added != options_.count) receive_next(50ms);
    // What is queued by now is received too, but a busy publisher must not put the end off for
    // ever. The oldest come first, so as many as the queues hold are enough; the time is for those
    // of publishers that have ended.
    std::uint64_t enough = received();
    for (const Subscriber& subscriber : subscribers_) {
      enough += depth_for(options_.delivery) * subscriber.publisher_count();
    }
    const Clock::time_point last_call = Clock::now() + 250ms;
    while ((received() < enough || Clock::now() < last_call) && receive_next(0ms)) continue;
  } catch (const std::exception& error) {
    const std::lock_guard lock(mutex_);
    failure_ = error.what();
  }
  const std::lock_guard lock(mutex_);
  for (std::size_t topic = 0; topic < subscribers_.size(); ++topic) {
    dropped_by_bus_[topic] = subscribers_[topic].dropped();
    subscribers_[topic].close();  // So that no publisher waits for us.
  }
  ended_ = true;
  changed_.notify_all();
}

std::optional<Intake::Arrival> Intake::take(Clock::time_point deadline) {
  std::unique_lock lock(mutex_);
  changed_.wait_until(lock, deadline, [this] { return !waiting_.empty() || ended_; });
  if (waiting_.empty()) return {};
  Arrival arrival = std::move(waiting_.front());
  waiting_.pop_front();
  waiting_bytes_ -= bytes_of(arrival.message);
  changed_.notify_all();
  return arrival;
}

bool Intake::has_ended() const {
  const std::lock_guard lock(mutex_);
  if (!ended_ || !waiting_.empty()) return false;
  if (failure_) throw Error(*failure_);
  return true;
}

std::vector<std::uint64_t> Intake::missed() const {
  const std::lock_guard lock(mutex_);
  std::vector<std::uint64_t> counts = dropped_here_;
  for (std::size_t topic = 0; topic < counts.size(); ++topic)
    counts[topic] += dropped_by_bus_[topic];
  return counts;
}

}  // namespace tensorbus::cli
