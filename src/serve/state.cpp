#include "serve/state.hpp"

#include <algorithm>

#include "serve/filled.hpp"
#include "serve/job.hpp"
#include "serve/port_names.hpp"
#include "tensor/text.hpp"
#include "tensorbus/error.hpp"

namespace tensorbus::detail {
namespace {

bool can_feed(const Port& output, const Port& input) {
  const auto may_be_equal = [](std::int64_t a, std::int64_t b) { return a == b || a < 0 || b < 0; };
  return output.dtype == input.dtype &&
         (!output.shape || !input.shape ||
          std::ranges::equal(*output.shape, *input.shape, may_be_equal));
}

}  // namespace

State::State(const Model& model, const ServerOptions& options) : ports_(model.inputs()) {
  for (const Feedback& feedback : options.state) {
    const Loop loop{port_named(model.outputs(), feedback.output, "output"),
                    port_named(ports_, feedback.input, "input")};
    const Port& from = model.outputs()[loop.output];
    const Port& to = ports_[loop.input];
    if (has_input(loop.input)) {
      fail<ArgumentError>("more than one output feeds the input ", quote(to.name));
    }
    if (std::ranges::count(options.inputs, to.name, &InputTopic::input) > 0) {
      fail<ArgumentError>("both a topic and an output feed the input ", quote(to.name));
    }
    if (!can_feed(from, to)) {
      fail<ArgumentError>("the output ", quote(from.name), " (", from, ") cannot feed the input ",
                          quote(to.name), " (", to, ')');
    }
    if (!to.shape && !to.optional) {
      fail<ArgumentError>("the state ", quote(to.name), " has no declared shape to start from");
    }
    loops_.push_back(loop);
  }
}

bool State::has_input(std::size_t port) const {
  return std::ranges::count(loops_, port, &Loop::input) > 0;
}

bool State::has_output(std::size_t port) const {
  return std::ranges::count(loops_, port, &Loop::output) > 0;
}

// An open extent is that of the same name in another input, as a batch is; else it is 1.
Dims State::first_shape(const Port& port, std::span<const NamedTensor> others) const {
  Dims shape = *port.shape;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] >= 0) continue;
    shape[axis] = 1;
    const std::string& name = port.axis_names[axis];
    for (const NamedTensor& other : others) {
      const auto& names = ports_[port_named(ports_, other.name, "input")].axis_names;
      const std::size_t same = std::ranges::find(names, name) - names.begin();
      if (name.empty() || same == names.size() || same >= other.tensor.rank()) continue;
      shape[axis] = other.tensor.shape()[same];
    }
  }
  return shape;
}

void State::feed(std::vector<NamedTensor>& inputs, const Stream& stream) const {
  for (const Loop& loop : loops_) {
    const Port& port = ports_[loop.input];
    if (std::ranges::count(inputs, port.name, &NamedTensor::name) > 0) continue;
    if (loop.last) {
      inputs.push_back({port.name, *loop.last});
    } else if (!port.optional) {
      inputs.push_back({port.name, zeros(first_shape(port, inputs), port.dtype, port.device,
                                         only_on(port.device, stream))});
    }
  }
}

void State::keep(std::span<const NamedTensor> outputs) {
  for (Loop& loop : loops_) loop.last = outputs[loop.output].tensor;
}

}  // namespace tensorbus::detail
