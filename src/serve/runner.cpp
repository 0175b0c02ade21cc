#include "serve/runner.hpp"

#include <algorithm>

#include "serve/job.hpp"
#include "tensor/text.hpp"
#include "tensorbus/layout.hpp"
#include "tensorbus/memory.hpp"

namespace tensorbus::detail {
namespace {

std::pair<std::intptr_t, std::intptr_t> extent_of(const Tensor& tensor) {
  const auto first = reinterpret_cast<std::intptr_t>(tensor.data());
  if (tensor.is_contiguous()) return {first, first + static_cast<std::intptr_t>(tensor.nbytes())};
  const ByteRange range = byte_range(tensor.shape(), tensor.strides(), tensor.dtype());
  return {first + range.begin, first + range.end};
}

bool overlap(const Tensor& a, const Tensor& b) {
  const auto [a_begin, a_end] = extent_of(a);
  const auto [b_begin, b_end] = extent_of(b);
  return std::max(a_begin, b_begin) < std::min(a_end, b_end) && a.device() == b.device();
}

}  // namespace

Runner::Runner(const Session& session, OutputShapes& shapes, FixedBuffers* fixed,
               CopyCounts& counts)
    : session_(session), shapes_(shapes), fixed_(fixed), counts_(counts), bindings_(session) {
  // A run may be made twice.
  staged_.reserve(2 * (session.inputs.size() + session.outputs.size()));
}

std::vector<NamedTensor> Runner::run(std::span<const NamedTensor> inputs, const Stream& stream,
                                     const Placer& place) {
  session_.inputs.match(inputs, inputs_);
  shapes_.foretell(inputs_, forecast_);
  const auto foretold = std::ranges::count(forecast_, true, &std::optional<Dims>::has_value);
  try {
    std::vector<NamedTensor> outputs = run_as_foretold(stream, place);
    if (foretold < std::ssize(outputs)) shapes_.learn(inputs_, forecast_, outputs);
    return outputs;
  } catch (const RunRefused&) {
    if (foretold == 0) throw;
  }
  const Forecast refuted = std::exchange(forecast_, Forecast(forecast_.size()));
  std::vector<NamedTensor> outputs = run_as_foretold(stream, place);
  shapes_.learn(inputs_, refuted, outputs);
  return outputs;
}

std::vector<NamedTensor> Runner::run_as_foretold(const Stream& stream, const Placer& place) {
  const Device device = session_.provider.device();
  std::vector<NamedTensor> results(session_.outputs.size());
  const auto make_room = [&](std::size_t port, const Dims& shape) {
    results[port].tensor =
        place ? place(port, shape)
              : allocate(shape, session_.outputs[port].dtype, device, only_on(device, stream));
    return &results[port].tensor;
  };
  outputs_.clear();
  for (std::size_t port = 0; port < results.size(); ++port) {
    results[port].name = session_.outputs[port].name;
    if (const Tensor* input = repeated_input(port)) forecast_[port] = input->shape();
    outputs_.push_back({port, forecast_[port] ? make_room(port, *forecast_[port]) : nullptr});
  }

  const std::vector<Tensor> late = execute(stream);
  auto next = late.begin();
  for (const auto& [port, tensor] : outputs_) {
    if (tensor) continue;
    transfer(*make_room(port, next->shape()), *next, stream);
    ++next;
  }
  // ONNX Runtime takes that memory back without regard to our stream.
  if (!late.empty()) stream.synchronize();
  return results;
}

void Runner::run(std::span<const NamedTensor> inputs, std::span<const NamedTensor> outputs,
                 const Stream& stream) {
  if (run_as_before(inputs, outputs, stream)) return;
  session_.inputs.match(inputs, inputs_);
  session_.outputs.match(outputs, outputs_);
  if (outputs.empty()) fail<ArgumentError>("name an output: ", names_of(session_.outputs.all()));
  for (std::size_t index = 0; index < outputs.size(); ++index) {
    const auto& [name, tensor] = outputs[index];
    if (tensor.readonly()) fail<ArgumentError>("the output ", quote(name), " is read-only");
    for (const auto& [other_name, other] : outputs.first(index)) {
      if (!tensor.is_contiguous() || !other.is_contiguous() || !overlap(tensor, other)) continue;
      fail<ArgumentError>("the outputs ", quote(other_name), " and ", quote(name), " share memory");
    }
  }
  execute(stream);
}

bool Runner::run_as_before(std::span<const NamedTensor> inputs,
                           std::span<const NamedTensor> outputs, const Stream& stream) {
  Bindings::Binding* binding = bindings_.find_direct(inputs, outputs);
  const auto is_readonly = [](const NamedTensor& output) { return output.tensor.readonly(); };
  if (!binding || std::ranges::any_of(outputs, is_readonly)) return false;
  const Stream queue = only_on(session_.provider.device(), stream);
  for (const NamedTensor& input : inputs) join_stream(input.tensor, queue);
  for (const NamedTensor& output : outputs) join_stream(output.tensor, queue);
  bindings_.run(*binding, stream);
  return true;
}

std::vector<Tensor> Runner::execute(const Stream& stream) {
  deliveries_.clear();
  computed_.clear();
  for (const Operand& output : outputs_) {
    if (!repeated_input(output.port)) computed_.push_back(output);
  }
  const FixedBuffers::Set* fixed = fixed_ ? fixed_->find(inputs_, computed_) : nullptr;
  for (std::size_t index = 0; index < inputs_.size(); ++index) {
    place_input(inputs_[index], fixed ? &fixed->inputs[index] : nullptr, stream);
  }
  for (std::size_t index = 0; index < computed_.size(); ++index) {
    place_output(computed_[index], fixed ? &fixed->outputs[index] : nullptr, stream);
  }
  if (computed_.size() < outputs_.size()) {
    for (const auto& [port, tensor] : outputs_) {
      if (const Tensor* input = repeated_input(port)) repeat_input(*tensor, *input, stream);
    }
  }

  const int graph = fixed ? fixed->graph : fixed_ ? Bindings::no_graph : 0;
  std::vector<Tensor> late;
  if (!computed_.empty()) late = bindings_.run(inputs_, computed_, stream, graph, is_direct());
  for (const auto& [destination, source] : deliveries_) transfer(*destination, *source, stream);
  return late;
}

void Runner::place_input(Operand& input, const Tensor* fixed, const Stream& stream) {
  const Tensor& tensor = *input.tensor;
  if (session_.inputs.is_unread(input.port)) return;
  const Device home = session_.inputs[input.port].device;
  if (!session_.inputs.is_used_in_place(input.port)) count_copy(tensor);
  // The stream may still be filling host memory that the CPU is about to read.
  if (stream && home.is_cpu() && tensor.device().is_cpu()) stream.synchronize();
  if (!fixed && tensor.device() == home && tensor.is_contiguous()) {
    return join_stream(tensor, only_on(home, stream));
  }
  input.tensor = fixed ? fixed : &stage(tensor, home, stream);
  transfer(*input.tensor, tensor, stream);
}

void Runner::place_output(Operand& output, const Tensor* fixed, const Stream& stream) {
  if (!output.tensor) return;
  const Tensor& tensor = *output.tensor;
  const Device home = session_.outputs[output.port].device;
  if (!session_.outputs.is_used_in_place(output.port)) count_copy(tensor);
  const bool runs_in_place = session_.provider.is_ours() && session_.is_asynchronous;
  if (!fixed && tensor.device() == home && tensor.is_contiguous() &&
      !would_overwrite_input(tensor, runs_in_place)) {
    return join_stream(tensor, only_on(home, stream));
  }
  output.tensor = fixed ? fixed : &stage(tensor, home, stream);
  deliveries_.push_back({&tensor, output.tensor});
}

void Runner::repeat_input(const Tensor& destination, const Tensor& input, const Stream& stream) {
  if (!would_overwrite_input(destination, false)) return transfer(destination, input, stream);
  const Tensor& kept = stage(input, input.device(), stream);
  transfer(kept, input, stream);
  deliveries_.push_back({&destination, &kept});
}

bool Runner::is_direct() const {
  const auto is_at_home = [&](const Ports& ports, std::span<const Operand> operands) {
    return std::ranges::all_of(operands, [&](const Operand& operand) {
      return ports.is_used_in_place(operand.port) &&
             ports[operand.port].device == session_.provider.device();
    });
  };
  return !fixed_ && staged_.empty() && computed_.size() == outputs_.size() &&
         is_at_home(session_.inputs, inputs_) && is_at_home(session_.outputs, outputs_);
}

const Tensor* Runner::repeated_input(std::size_t output) const {
  const auto& port = session_.repeated_input[output];
  if (!port) return nullptr;
  const auto input = std::ranges::find(inputs_, *port, &Operand::port);
  return input != inputs_.end() ? input->tensor : nullptr;
}

bool Runner::would_overwrite_input(const Tensor& output, bool allow_same_memory) const {
  return std::ranges::any_of(inputs_, [&](const Operand& input) {
    return overlap(output, *input.tensor) &&
           !(allow_same_memory && extent_of(output) == extent_of(*input.tensor));
  });
}

const Tensor& Runner::stage(const Tensor& like, Device device, const Stream& stream) {
  return staged_.emplace_back(
      allocate(like.shape(), like.dtype(), device, only_on(device, stream)));
}

// What goes to the host has arrived when this returns.
void Runner::transfer(const Tensor& destination, const Tensor& source, const Stream& stream) {
  const Device from = source.device();
  const Device to = destination.device();
  const bool by_stream = stream && (stream.device() == from || stream.device() == to);
  const Stream queue = by_stream ? stream : Stream();
  for (const Tensor* side : {&source, &destination}) {
    join_stream(*side, side->device().is_cpu() ? queue : only_on(side->device(), queue));
  }
  copy(destination, source, queue);
  if (to.is_cpu()) queue.synchronize();
  count_copy(source);
}

void Runner::count_copy(const Tensor& tensor) {
  counts_.copies.fetch_add(1, std::memory_order_relaxed);
  counts_.bytes.fetch_add(tensor.nbytes(), std::memory_order_relaxed);
}

}  // namespace tensorbus::detail
