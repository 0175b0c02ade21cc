#include "serve/binding.hpp"

#include <onnxruntime_run_options_config_keys.h>

#include <algorithm>
#include <array>
#include <utility>

#include "tensor/text.hpp"

namespace tensorbus::detail {
namespace {

constexpr std::size_t max_bindings = 64;
constexpr std::size_t max_settings = 32;

// A status has one code for every failure of a run. Only its words tell which are not the caller's.
constexpr std::array shortages{"out of memory",     "Failed to allocate memory",
                               "bad_alloc",         "ALLOC_FAILED",
                               "ALLOCATION_FAILED", "is smaller than requested"};
constexpr std::array device_faults{"(cudaError", "CUDA_ERROR_", "CUDA failure", "_EXECUTION_FAILED",
                                   "_INTERNAL_ERROR"};

bool mentions_any(std::string_view text, std::span<const char* const> phrases) {
  return std::ranges::any_of(
      phrases, [&](const char* phrase) { return text.find(phrase) != std::string_view::npos; });
}

const Tensor& tensor_of(const Operand& operand) { return *operand.tensor; }
const Tensor& tensor_of(const NamedTensor& named) { return named.tensor; }

bool is_at(const Operand& operand, const Ports&, std::size_t port) { return operand.port == port; }
bool is_at(const NamedTensor& named, const Ports& ports, std::size_t port) {
  return named.name == ports[port].name;
}

template <class Given>
std::uint64_t digest_of(std::span<const Given> inputs, std::span<const Given> outputs) {
  std::uint64_t digest = 0;
  for (const auto side : {inputs, outputs}) {
    for (const Given& given : side) {
      digest = digest * 31 + reinterpret_cast<std::uintptr_t>(tensor_of(given).data());
    }
  }
  return digest | 1;
}

// One loop, since comparing `Dims` calls memcmp, which costs more than these few words do.
bool is_same(const TensorView& a, const TensorView& b) {
  bool same = a.data() == b.data() && a.rank() == b.rank() && a.dtype() == b.dtype() &&
              a.device() == b.device();
  for (std::size_t axis = 0; same && axis < a.rank(); ++axis) {
    same = a.shape()[axis] == b.shape()[axis] && a.strides()[axis] == b.strides()[axis];
  }
  return same;
}

Owned<OrtValue> borrowing_value(const Runtime& runtime, const Tensor& tensor, Device device) {
  const OrtApi& api = runtime.api;
  OrtValue* value = nullptr;
  runtime.check(api.CreateTensorWithDataAsOrtValue(
                    ort::detail::memory_info(api, device).get(), const_cast<void*>(tensor.data()),
                    tensor.nbytes(), tensor.shape().data(), tensor.rank(),
                    ort::detail::creation_type(api, tensor.dtype()), &value),
                "wrap a tensor");
  return {value, api.ReleaseValue};
}

}  // namespace

template <class Given>
Bindings::Binding* Bindings::find(std::span<const Given> inputs, std::span<const Given> outputs) {
  const auto holds = [](const auto& bound, std::span<const Given> side, const Ports& ports) {
    return std::ranges::equal(bound, side, [&](const Binding::Bound& old, const Given& given) {
      return is_same(old.view, tensor_of(given)) && is_at(given, ports, old.port);
    });
  };
  const std::uint64_t digest = digest_of(inputs, outputs);
  for (Binding& binding : bindings_) {
    if (binding.digest_ == digest && holds(binding.inputs_, inputs, session_.inputs) &&
        holds(binding.outputs_, outputs, session_.outputs)) {
      return &binding;
    }
  }
  return nullptr;
}

Bindings::Binding* Bindings::find_direct(std::span<const NamedTensor> inputs,
                                         std::span<const NamedTensor> outputs) {
  Binding* binding = find(inputs, outputs);
  return binding && binding->is_direct_ ? binding : nullptr;
}

std::vector<Tensor> Bindings::run(std::span<const Operand> inputs, std::span<const Operand> outputs,
                                  const Stream& stream, int graph, bool direct) {
  const bool late = has_late(outputs);
  // Any other input is copied when it is bound, and would never be read again.
  const bool reusable = !late && std::ranges::all_of(inputs, [&](const Operand& input) {
    return session_.inputs.is_used_in_place(input.port);
  });
  Binding* binding = reusable ? find(inputs, outputs) : nullptr;
  if (!binding) {
    binding = &bind(inputs, outputs);
    if (reusable) binding->digest_ = digest_of(inputs, outputs);
  }
  binding->is_direct_ = direct;
  launch(*binding, stream, late, graph);
  return late ? take_late_outputs(*binding, outputs) : std::vector<Tensor>();
}

void Bindings::launch(Binding& binding, const Stream& stream, bool late, int graph) {
  // Such a run does not keep to the stream's order, so it must find its inputs finished.
  if (stream && !session_.is_asynchronous) stream.synchronize();
  const OrtRunOptions* options = options_for(stream, late || !session_.is_asynchronous, graph);
  OrtStatus* status =
      runtime_.api.RunWithBinding(session_.handle.get(), options, binding.handle_.get());
  if (!status) return;
  std::string given;
  for (const auto& [port, view] : std::exchange(binding, {}).inputs_) {
    given +=
        concat(given.empty() ? " on " : ", ", quote(session_.inputs[port].name), ' ', view.shape());
  }
  const std::string cause = plain_message(status);
  // If the device has failed, this throws: the tensors are not to blame then.
  if (!stream.is_capturing()) stream.synchronize();
  if (mentions_any(cause, shortages)) {
    fail<LimitError>("the model ran out of memory", given, ": ", cause);
  }
  if (mentions_any(cause, device_faults)) fail<Error>("the model failed", given, ": ", cause);
  fail<RunRefused>("the model failed", given, ": ", cause);
}

Bindings::Binding& Bindings::bind(std::span<const Operand> inputs,
                                  std::span<const Operand> outputs) {
  const auto spare = std::ranges::find(bindings_, 0U, &Binding::digest_);
  Binding& binding = spare != bindings_.end() ? *spare
                     : bindings_.size() < max_bindings
                         ? bindings_.emplace_back()
                         : bindings_[next_to_replace_++ % max_bindings];
  binding.digest_ = 0;
  binding.inputs_.clear();
  binding.outputs_.clear();
  const OrtApi& api = runtime_.api;
  if (!binding.handle_) {
    OrtIoBinding* handle = nullptr;
    runtime_.check(api.CreateIoBinding(session_.handle.get(), &handle), "bind tensors");
    binding.handle_ = {handle, api.ReleaseIoBinding};
  }
  OrtIoBinding* handle = binding.handle_.get();
  api.ClearBoundInputs(handle);
  api.ClearBoundOutputs(handle);
  for (const auto& [port, tensor] : inputs) {
    const char* name = session_.inputs[port].name.c_str();
    // What no node reads is said to lie on the host, and so is left alone.
    const Device device = session_.inputs.is_unread(port) ? Device::cpu() : tensor->device();
    runtime_.check(api.BindInput(handle, name, borrowing_value(runtime_, *tensor, device).get()),
                   "bind an input");
    binding.inputs_.push_back({port, *tensor});
  }
  for (const auto& [port, tensor] : outputs) {
    const Port& output = session_.outputs[port];
    runtime_.check(tensor
                       ? api.BindOutput(handle, output.name.c_str(),
                                        borrowing_value(runtime_, *tensor, tensor->device()).get())
                       : api.BindOutputToDevice(handle, output.name.c_str(),
                                                ort::detail::memory_info(api, output.device).get()),
                   "bind an output");
    if (tensor) binding.outputs_.push_back({port, *tensor});
  }
  return binding;
}

const OrtRunOptions* Bindings::options_for(const Stream& stream, bool waits, int graph) {
  for (const RunSettings& settings : settings_) {
    if (settings.stream == stream && settings.waits == waits && settings.graph == graph) {
      return settings.options.get();
    }
  }
  const OrtApi& api = runtime_.api;
  constexpr std::string_view action = "set up a run";
  OrtRunOptions* options = nullptr;
  runtime_.check(api.CreateRunOptions(&options), action);
  Owned<OrtRunOptions> owner(options, api.ReleaseRunOptions);
  RunSettings settings{stream, waits, graph, {nullptr, nullptr}, std::move(owner)};
  // ONNX Runtime crashes if it is given a stream for a session that has nothing to run on one.
  if (session_.is_asynchronous) settings.wrapper = session_.provider.wrap(stream);
  if (settings.wrapper) api.RunOptionsSetSyncStream(options, settings.wrapper.get());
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
  if (settings_.size() == max_settings) settings_.erase(settings_.begin());
  return settings_.emplace_back(std::move(settings)).options.get();
}

std::vector<Tensor> Bindings::take_late_outputs(Binding& binding,
                                                std::span<const Operand> outputs) {
  const OrtApi& api = runtime_.api;
  std::vector<Owned<OrtValue>> values;
  values.reserve(outputs.size());
  OrtValue** array = nullptr;
  std::size_t count = 0;
  runtime_.check(
      api.GetBoundOutputValues(binding.handle_.get(), runtime_.allocator, &array, &count),
      "hand over the outputs");
  for (OrtValue* value : std::span(array, count)) values.emplace_back(value, api.ReleaseValue);
  runtime_.allocator->Free(runtime_.allocator, array);
  api.ClearBoundOutputs(binding.handle_.get());

  std::vector<Tensor> late;
  for (std::size_t index = 0; index < outputs.size(); ++index) {
    if (outputs[index].tensor) continue;
    const TensorView view = ort::detail::view_of(api, values.at(index).get());
    late.emplace_back(view, keep_alive(std::move(values[index])));
  }
  return late;
}

}  // namespace tensorbus::detail
