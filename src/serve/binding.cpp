#include "serve/binding.hpp"

#include <onnxruntime_run_options_config_keys.h>

#include <algorithm>

#include "tensor/text.hpp"

namespace tensorbus::detail {
namespace {

constexpr std::size_t max_bindings = 64;
constexpr std::size_t max_launches = 32;

std::int64_t address_of(const Operand& operand) {
  return operand.tensor ? reinterpret_cast<std::intptr_t>(operand.tensor->data()) : 0;
}

/// Calls `visit` with each word of a binding's key, until it returns false. A port fixes the dtype
/// and the device.
template <class Visit>
bool visit_key(std::span<const Operand> inputs, std::span<const Operand> outputs, Visit visit) {
  for (const auto operands : {inputs, outputs}) {
    if (!visit(std::ssize(operands))) return false;
    for (const Operand& operand : operands) {
      const Dims& shape = operand.tensor->shape();
      if (!visit(static_cast<std::int64_t>(operand.port * (max_rank + 1) + shape.size())) ||
          !visit(address_of(operand)) || !std::ranges::all_of(shape, visit)) {
        return false;
      }
    }
  }
  return true;
}

Owned<OrtValue> borrowing_value(const Runtime& runtime, const Tensor& tensor) {
  const OrtApi& api = runtime.api;
  OrtValue* value = nullptr;
  runtime.check(api.CreateTensorWithDataAsOrtValue(
                    ort::detail::memory_info(api, tensor.device()).get(),
                    const_cast<void*>(tensor.data()), tensor.nbytes(), tensor.shape().data(),
                    tensor.rank(), ort::detail::creation_type(api, tensor.dtype()), &value),
                "wrap a tensor");
  return {value, api.ReleaseValue};
}

[[noreturn]] void refuse(OrtStatus* status, const Ports& ports, std::span<const Operand> inputs) {
  std::string given;
  for (const auto& [port, tensor] : inputs) {
    given += concat(given.empty() ? " on " : ", ", quote(ports[port].name), ' ', tensor->shape());
  }
  fail<RunRefused>("the model failed", given, ": ", plain_message(status));
}

}  // namespace

std::vector<Tensor> Bindings::run(std::span<const Operand> inputs, std::span<const Operand> outputs,
                                  const Stream& stream, int graph) {
  const bool late = has_late(outputs);
  // Such a run does not keep to the stream's order, so it must find its inputs finished.
  if (stream && !session_.is_asynchronous) stream.synchronize();
  const OrtRunOptions* options = options_for(stream, late || !session_.is_asynchronous, graph);
  Binding& binding = binding_for(inputs, outputs);
  if (OrtStatus* status =
          runtime_.api.RunWithBinding(session_.handle.get(), options, binding.handle.get())) {
    binding = {};
    refuse(status, session_.inputs, inputs);
  }
  return late ? take_late_outputs(binding, outputs) : std::vector<Tensor>();
}

Bindings::Binding& Bindings::binding_for(std::span<const Operand> inputs,
                                         std::span<const Operand> outputs) {
  std::uint64_t digest = 1;
  bool reusable = true;
  for (const Operand& input : inputs) {
    digest = digest * 31 + address_of(input);
    // Otherwise ONNX Runtime copies the input when it is bound, and would never read it again.
    reusable = reusable && session_.inputs.is_used_in_place(input.port);
  }
  for (const Operand& output : outputs) {
    digest = digest * 31 + address_of(output);
    reusable = reusable && output.tensor;
  }
  for (Binding& binding : bindings_) {
    if (!reusable) break;
    if (binding.digest != digest) continue;
    auto word = binding.key.begin();
    const auto matches = [&](std::int64_t value) {
      return word != binding.key.end() && *word++ == value;
    };
    if (visit_key(inputs, outputs, matches)) return binding;
  }

  auto spare = std::ranges::find_if(bindings_, [](const Binding& old) { return old.key.empty(); });
  Binding& binding = spare != bindings_.end() ? *spare
                     : bindings_.size() < max_bindings
                         ? bindings_.emplace_back()
                         : bindings_[next_to_replace_++ % max_bindings];
  binding.key.clear();
  bind(binding, inputs, outputs);
  if (reusable) {
    binding.digest = digest;
    visit_key(inputs, outputs,
              [&](std::int64_t word) { return binding.key.push_back(word), true; });
  }
  return binding;
}

void Bindings::bind(Binding& binding, std::span<const Operand> inputs,
                    std::span<const Operand> outputs) {
  const OrtApi& api = runtime_.api;
  if (!binding.handle) {
    OrtIoBinding* handle = nullptr;
    runtime_.check(api.CreateIoBinding(session_.handle.get(), &handle), "bind tensors");
    binding.handle = {handle, api.ReleaseIoBinding};
  }
  OrtIoBinding* handle = binding.handle.get();
  api.ClearBoundInputs(handle);
  api.ClearBoundOutputs(handle);
  for (const auto& [port, tensor] : inputs) {
    const char* name = session_.inputs[port].name.c_str();
    runtime_.check(api.BindInput(handle, name, borrowing_value(runtime_, *tensor).get()),
                   "bind an input");
  }
  for (const auto& [port, tensor] : outputs) {
    const Port& output = session_.outputs[port];
    runtime_.check(
        tensor
            ? api.BindOutput(handle, output.name.c_str(), borrowing_value(runtime_, *tensor).get())
            : api.BindOutputToDevice(handle, output.name.c_str(),
                                     ort::detail::memory_info(api, output.device).get()),
        "bind an output");
  }
}

const OrtRunOptions* Bindings::options_for(const Stream& stream, bool waits, int graph) {
  for (const Launch& launch : launches_) {
    if (launch.stream == stream && launch.waits == waits && launch.graph == graph) {
      return launch.options.get();
    }
  }
  const OrtApi& api = runtime_.api;
  constexpr std::string_view action = "set up a run";
  OrtRunOptions* options = nullptr;
  runtime_.check(api.CreateRunOptions(&options), action);
  Owned<OrtRunOptions> owner(options, api.ReleaseRunOptions);
  Launch launch{stream, waits, graph, {nullptr, nullptr}, std::move(owner)};
  // ONNX Runtime crashes if it is given a stream for a session that has nothing to run on one.
  if (session_.is_asynchronous) launch.wrapper = session_.provider.wrap(stream);
  if (launch.wrapper) api.RunOptionsSetSyncStream(options, launch.wrapper.get());
  if (!waits) {
    runtime_.check(api.AddRunConfigEntry(
                       options, kOrtRunOptionsConfigDisableSynchronizeExecutionProviders, "1"),
                   action);
  }
  if (graph != 0) {
    runtime_.check(api.AddRunConfigEntry(options, kOrtRunOptionsConfigCudaGraphAnnotation,
                                         std::to_string(graph).c_str()),
                   action);
  }
  if (launches_.size() == max_launches) launches_.erase(launches_.begin());
  return launches_.emplace_back(std::move(launch)).options.get();
}

std::vector<Tensor> Bindings::take_late_outputs(Binding& binding,
                                                std::span<const Operand> outputs) {
  const OrtApi& api = runtime_.api;
  std::vector<Owned<OrtValue>> values;
  values.reserve(outputs.size());
  OrtValue** array = nullptr;
  std::size_t count = 0;
  runtime_.check(api.GetBoundOutputValues(binding.handle.get(), runtime_.allocator, &array, &count),
                 "hand over the outputs");
  for (OrtValue* value : std::span(array, count)) values.emplace_back(value, api.ReleaseValue);
  runtime_.allocator->Free(runtime_.allocator, array);
  api.ClearBoundOutputs(binding.handle.get());

  std::vector<Tensor> late;
  for (std::size_t index = 0; index < outputs.size(); ++index) {
    if (outputs[index].tensor) continue;
    const TensorView view = ort::detail::view_of(api, values.at(index).get());
    late.emplace_back(view, keep_alive(std::move(values[index])));
  }
  return late;
}

}  // namespace tensorbus::detail
