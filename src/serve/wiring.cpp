#include "serve/wiring.hpp"

#include <algorithm>

#include "serve/image_input.hpp"
#include "serve/port_names.hpp"
#include "tensor/text.hpp"
#include "tensorbus/error.hpp"
#include "vision/encodings.hpp"

namespace tensorbus::detail {
namespace {

/// The required inputs that no topic names. Throws if the names are wrong.
std::vector<std::string> open_inputs(std::span<const Port> ports,
                                     std::span<const InputTopic> topics) {
  for (const InputTopic& topic : topics) {
    if (topic.input.empty()) continue;
    port_named(ports, topic.input, "input");
    if (std::ranges::count(topics, topic.input, &InputTopic::input) > 1) {
      fail<ArgumentError>("more than one topic feeds the input ", quote(topic.input));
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
  // A lone topic may have no required input to feed, and only set the pace of a model's state.
  if (unnamed > std::ssize(open) && topics.size() > 1) {
    fail<ArgumentError>("there are more topics than inputs: the model has ", names_of(ports),
                        ". To run cameras as a batch, give a time to wait for it");
  }
  return open;
}

}  // namespace

Wiring::Wiring(std::vector<Port> ports, const ServerOptions& options)
    : ports_(std::move(ports)), takes_frames_(takes_frames(options)) {
  if (!options.batch_wait) {
    add_wires(options.inputs);
    return;
  }
  for (const InputTopic& camera : options.inputs) add_wires({&camera, 1});
}

void Wiring::add_wires(std::span<const InputTopic> topics) {
  const std::vector<std::string> open = open_inputs(ports_, topics);
  // Lone tensors are given out in order only if that feeds every input.
  const bool in_order = std::ranges::count(topics, "", &InputTopic::input) == std::ssize(open);
  auto next = open.begin();
  for (const InputTopic& topic : topics) {
    const bool named = !topic.input.empty();
    wires_.push_back({!named && in_order ? *next++ : topic.input, named});
  }
}

bool Wiring::feeds(const Wire& wire, const std::string& name) const {
  if (wire.is_named) return name == wire.input;
  if (name == wire.input) return true;
  const auto claims = [&](const Wire& other) { return other.is_named && other.input == name; };
  return std::ranges::find(ports_, name, &Port::name) != ports_.end() &&
         std::ranges::none_of(wires_, claims);
}

void Wiring::add(const std::string& input, const Message& message, std::size_t index,
                 Job& job) const {
  const std::string& name = message.names()[index];
  const auto format = takes_frames_ ? vision::format_of_frame_named(name) : std::nullopt;
  job.inputs.push_back({port_named(ports_, input, "input"), message.at(index), format});
}

void Wiring::connect(std::size_t topic, const Message& message, Job& job) const {
  const Wire& wire = wires_[topic];
  const std::span<const std::string> names = message.names();
  const std::size_t before = job.inputs.size();
  for (std::size_t index = 0; index < names.size(); ++index) {
    if (feeds(wire, names[index])) add(names[index], message, index, job);
  }
  const bool has_fed = job.inputs.size() > before;
  if (!wire.input.empty() && std::ranges::find(names, wire.input) == names.end()) {
    if (!has_fed && names.size() == 1) return add(wire.input, message, 0, job);
    const auto is_frame = [&](const std::string& name) {
      return takes_frames_ && !feeds(wire, name) && vision::pixel_format_named(name);
    };
    if (std::ranges::count_if(names, is_frame) == 1) {
      return add(wire.input, message, std::ranges::find_if(names, is_frame) - names.begin(), job);
    }
  }
  if (has_fed || std::ranges::all_of(ports_, &Port::optional)) return;
  std::string came;
  for (const std::string& name : names) came += (came.empty() ? "" : ", ") + quote(name);
  fail<ArgumentError>("expected tensors named ",
                      wire.is_named ? quote(wire.input) : names_of(ports_),
                      wire.input.empty() ? "" : ", or a lone tensor,", " but got ", came);
}

}  // namespace tensorbus::detail
