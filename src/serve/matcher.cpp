#include "serve/matcher.hpp"

#include <algorithm>
#include <chrono>

#include "serve/ports.hpp"
#include "tensor/text.hpp"

namespace tensorbus::detail {
namespace {

using Clock = std::chrono::steady_clock;

/// The required inputs that no topic names. Throws if the names are wrong.
std::vector<std::string> open_inputs(std::span<const Port> ports,
                                     const std::vector<InputTopic>& topics) {
  if (topics.empty()) fail<ArgumentError>("a server needs an input topic");
  for (const auto& [topic, input] : topics) {
    if (input.empty()) continue;
    if (std::ranges::find(ports, input, &Port::name) == ports.end()) {
      fail<ArgumentError>("the model has no input ", quote(input), "; it has ", names_of(ports));
    }
    if (std::ranges::count(topics, input, &InputTopic::input) > 1) {
      fail<ArgumentError>("more than one topic feeds the input ", quote(input));
    }
  }
  std::vector<std::string> open;
  for (const Port& port : ports) {
    const bool named = std::ranges::find(topics, port.name, &InputTopic::input) != topics.end();
    if (!port.optional && !named) open.push_back(port.name);
  }
  const auto unnamed = std::ranges::count(topics, "", &InputTopic::input);
  if (unnamed == 0 && !open.empty()) {
    fail<ArgumentError>("no topic feeds the input ", quote(open.front()));
  }
  if (unnamed > std::ssize(open)) {
    fail<ArgumentError>("there are more topics than inputs: the model has ", names_of(ports));
  }
  return open;
}

/// Where the model wants all of its inputs. The subscriber brings them there, which also works for
/// a GPU's messages in a process that has no GPU.
std::optional<Device> common_device(std::span<const Port> ports) {
  const auto differ = [](const Port& a, const Port& b) { return a.device != b.device; };
  if (ports.empty() || std::ranges::adjacent_find(ports, differ) != ports.end()) return {};
  return ports.front().device;
}

}  // namespace

Matcher::Matcher(std::span<const Port> ports, const ServerOptions& options)
    : ports_(ports), delivery_(options.delivery) {
  const std::vector<std::string> open = open_inputs(ports, options.inputs);
  const SubscriberOptions subscription{options.depth, options.delivery, common_device(ports)};
  // Lone tensors are given out in order only if that feeds every input.
  const bool in_order =
      std::ranges::count(options.inputs, "", &InputTopic::input) == std::ssize(open);
  auto next = open.begin();
  for (const auto& [topic, input] : options.inputs) {
    const bool named = !input.empty();
    sources_.push_back(
        {Subscriber(topic, subscription), !named && in_order ? *next++ : input, named});
  }
}

bool Matcher::wait(Timeout timeout, const Stream& stream) {
  if (sources_.size() == 1) {
    Source& source = sources_.front();
    if (!source.message) source.message = source.subscriber.receive(timeout, stream);
    return source.message.has_value();
  }
  const Clock::time_point start = Clock::now();
  while (std::ranges::any_of(sources_, [](const Source& source) { return !source.message; })) {
    watched_.clear();
    for (Source& source : sources_) {
      if (!source.message || delivery_ == Delivery::latest) watched_.push_back(&source.subscriber);
    }
    Timeout left = timeout;
    if (left) left = std::max(*left - (Clock::now() - start), Clock::duration::zero());
    const std::optional<std::size_t> ready = wait_any(watched_, left);
    if (!ready) return false;
    Source& source =
        *std::ranges::find(sources_, watched_[*ready], [](Source& s) { return &s.subscriber; });
    std::optional<Message> message = source.subscriber.receive(Clock::duration::zero(), stream);
    if (!message) continue;
    if (!std::exchange(source.message, std::move(message))) continue;
    replaced_.fetch_add(1, std::memory_order_relaxed);
    // A topic that is never quiet must not keep the caller past its time.
    if (left == Clock::duration::zero()) return false;
  }
  return true;
}

void Matcher::take(Job& job) {
  taking_.clear();
  for (Source& source : sources_) {
    source.taken = source.message->sequence();
    taking_.push_back(*std::exchange(source.message, std::nullopt));
  }
  job.stamp_ns = taking_.front().stamp_ns();
  job.frame_id = taking_.front().frame_id();
  try {
    for (std::size_t i = 0; i < sources_.size(); ++i) add_tensors(sources_[i], taking_[i], job);
  } catch (...) {
    taking_.clear();
    throw;
  }
  taking_.clear();
}

bool Matcher::is_open_input(const std::string& name) const {
  const auto names_it = [&](const Source& source) {
    return source.is_named && source.input == name;
  };
  return std::ranges::find(ports_, name, &Port::name) != ports_.end() &&
         std::ranges::none_of(sources_, names_it);
}

void Matcher::add_tensors(const Source& source, const Message& message, Job& job) const {
  const std::size_t before = job.tensors.size();
  for (std::size_t index = 0; index < message.size(); ++index) {
    const std::string& name = message.names()[index];
    if (source.is_named ? name == source.input : is_open_input(name)) {
      job.tensors.push_back({name, message.at(index)});
    }
  }
  if (job.tensors.size() > before) return;
  if (message.size() == 1 && !source.input.empty()) {
    job.tensors.push_back({source.input, message.tensor()});
    return;
  }
  std::string came;
  for (const std::string& name : message.names()) came += (came.empty() ? "" : ", ") + quote(name);
  fail<ArgumentError>("expected tensors named ",
                      source.is_named ? quote(source.input) : names_of(ports_),
                      source.input.empty() ? "" : ", or a lone tensor,", " but got ", came);
}

std::string Matcher::describe_taken() const {
  std::string text;
  for (const Source& source : sources_) {
    text += concat(text.empty() ? "" : " with ", "message ", source.taken, " of ",
                   quote(source.subscriber.topic()));
  }
  return text;
}

void Matcher::add_counts(ServerStats& stats) const {
  stats.dropped += replaced_.load(std::memory_order_relaxed);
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
