#include "ort/fused_node.hpp"

#include "ort/current_run.hpp"
#include "tensor/text.hpp"

namespace tensorbus::provider {
namespace {

void check_address(const Value& value, const void* address, std::size_t bytes) {
  if (bytes == 0) return;
  if (address == nullptr || reinterpret_cast<std::uintptr_t>(address) % size_of(value.dtype) != 0) {
    detail::fail<std::invalid_argument>(detail::quote(value.name), " lies at ", address,
                                        ", which is null or misaligned: ", name_of(value.dtype),
                                        " needs a multiple of ", size_of(value.dtype));
  }
}

void download(Device& device, Stream stream, const void* address, std::span<std::byte> values) {
  if (values.empty()) return;
  if (device.capture_id(stream) != 0) {
    throw std::invalid_argument(
        "a shape comes from another part of the model, so it cannot run inside a capture");
  }
  device.copy(values.data(), address, values.size(), stream);
  device.wait_for(stream);
}

}  // namespace

/// Each thread keeps one, so that a run in the steady state allocates nothing.
struct FusedNode::Bindings {
  Signature signature;
  std::vector<const void*> inputs;
  std::vector<std::size_t> input_bytes;
  std::vector<void*> outputs;

  bool overlaps_an_input(const void* address, std::size_t bytes) const {
    const auto start = reinterpret_cast<std::uintptr_t>(address);
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      const auto other = reinterpret_cast<std::uintptr_t>(inputs[i]);
      if (start < other + input_bytes[i] && other < start + bytes) return true;
    }
    return false;
  }
};

FusedNode::FusedNode(const Api& api, Session& session, Allocator& allocator, Graph graph)
    : OrtNodeComputeInfo{ORT_API_VERSION},
      api_(api),
      allocator_(allocator),
      steering_(steering_inputs(graph)),
      plans_(session, std::move(graph)) {
  CreateState = [](OrtNodeComputeInfo*, OrtNodeComputeContext*, void** state) -> OrtStatus* {
    *state = nullptr;
    return nullptr;
  };
  ReleaseState = [](OrtNodeComputeInfo*, void*) {};
  Compute = [](OrtNodeComputeInfo* base, void*, OrtKernelContext* context) {
    auto& self = *static_cast<FusedNode*>(base);
    return self.api_.guard([&] { self.compute(context); });
  };
}

void FusedNode::bind_inputs(OrtKernelContext* context, Stream stream, Bindings& bindings) {
  const Graph& graph = plans_.graph();
  bindings.signature.inputs.resize(graph.inputs.size());
  bindings.inputs.resize(graph.inputs.size());
  bindings.input_bytes.resize(graph.inputs.size());
  for (std::size_t i = 0; i < graph.inputs.size(); ++i) {
    const Value& value = graph.values[graph.inputs[i]];
    const auto* tensor = api_.get<const OrtValue*>(api_->KernelContext_GetInput, context, i);
    const auto shape = shape_of(api_, tensor);
    Signature::Input& input = bindings.signature.inputs[i];
    input.shape.assign(shape.begin(), shape.end());
    const std::size_t bytes = bindings.input_bytes[i] =
        count_of(input.shape) * size_of(value.dtype);
    const void* address = bindings.inputs[i] = api_.get<const void*>(api_->GetTensorData, tensor);
    check_address(value, address, bytes);
    input.values.resize(steering_[i] ? bytes : 0);
    download(allocator_.device(), stream, address, input.values);
  }
}

void FusedNode::bind_outputs(OrtKernelContext* context, const std::vector<Dims>& shapes,
                             Bindings& bindings) {
  const Graph& graph = plans_.graph();
  bindings.outputs.resize(shapes.size());
  for (std::size_t i = 0; i < shapes.size(); ++i) {
    const Value& value = graph.values[graph.outputs[i]];
    auto* tensor = api_.get<OrtValue*>(api_->KernelContext_GetOutput, context, i, shapes[i].data(),
                                       shapes[i].size());
    void* address = bindings.outputs[i] = api_.get<void*>(api_->GetTensorMutableData, tensor);
    const std::size_t bytes = count_of(shapes[i]) * size_of(value.dtype);
    check_address(value, address, bytes);
    bindings.signature.overlapping |= bindings.overlaps_an_input(address, bytes);
  }
}

void FusedNode::compute(OrtKernelContext* context) {
  thread_local Bindings bindings;
  auto* stream = api_.get<Stream>(api_->KernelContext_GetGPUComputeStream, context);
  bind_inputs(context, stream, bindings);
  bindings.signature.overlapping = false;
  std::shared_ptr<Executable> executable = plans_.get(bindings.signature);
  bind_outputs(context, executable->output_shapes(), bindings);
  if (bindings.signature.overlapping) executable = plans_.get(bindings.signature);

  const Addresses addresses{bindings.inputs, bindings.outputs};
  executable->run(stream, addresses, current_run.allows_graph);
  allocator_.protect(addresses, stream);
}

}  // namespace tensorbus::provider
