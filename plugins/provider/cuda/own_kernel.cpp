#include "cuda/own_kernel.hpp"

#include <utility>

namespace tensorbus::provider::cuda {

static_assert(std::size(Arguments{}.at) > max_inputs);

Module::Module(const Kernel& kernel, const std::string& image) {
  driver().require_all();
  CUmodule loaded = nullptr;
  check(driver().load_module(&loaded, image.c_str()), "load a kernel");
  module_.reset(loaded);
  check(driver().get_function(&function_, loaded, kernel.entry().c_str()), "find a kernel");
  if (kernel.shared_bytes == 0) return;
  check(driver().set_attribute(function_, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                               static_cast<int>(kernel.shared_bytes)),
        "give a kernel its shared memory");
}

OwnKernel::OwnKernel(const Kernel& kernel, std::shared_ptr<const Module> module)
    : module_(std::move(module)),
      grid_(kernel.grid),
      threads_(kernel.threads),
      shared_bytes_(static_cast<unsigned>(kernel.shared_bytes)),
      extent_(kernel.extent) {}

void OwnKernel::launch(Arguments arguments, cudaStream_t stream, bool early) const {
  arguments.extent = extent_;
  void* parameter = &arguments;
  CUlaunchAttribute attribute{};
  attribute.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
  attribute.value.programmaticStreamSerializationAllowed = 1;
  const CUlaunchConfig launch{.gridDimX = grid_[0],
                              .gridDimY = grid_[1],
                              .gridDimZ = grid_[2],
                              .blockDimX = threads_,
                              .blockDimY = 1,
                              .blockDimZ = 1,
                              .sharedMemBytes = shared_bytes_,
                              .hStream = stream,
                              .attrs = early ? &attribute : nullptr,
                              .numAttrs = early ? 1U : 0U};
  check(driver().launch(&launch, module_->function(), &parameter, nullptr), "launch a kernel");
}

void OwnKernel::repoint(cudaGraphExec_t graph, cudaGraphNode_t node, Arguments arguments) const {
  arguments.extent = extent_;
  void* parameter = &arguments;
  const CUDA_KERNEL_NODE_PARAMS launch{.func = module_->function(),
                                       .gridDimX = grid_[0],
                                       .gridDimY = grid_[1],
                                       .gridDimZ = grid_[2],
                                       .blockDimX = threads_,
                                       .blockDimY = 1,
                                       .blockDimZ = 1,
                                       .sharedMemBytes = shared_bytes_,
                                       .kernelParams = &parameter};
  check(driver().set_node_parameters(graph, node, &launch), "point a graph at new addresses");
}

}  // namespace tensorbus::provider::cuda
