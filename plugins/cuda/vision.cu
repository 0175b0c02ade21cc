#include "vision.hpp"

#include <stdexcept>

#include "vision_kernels.cuh"

namespace tensorbus::cuda {
namespace {

void check(cudaError_t error) {
  if (error == cudaSuccess) return;
  cudaGetLastError();  // Or the next strided copy would take it for its own.
  throw std::runtime_error(cudaGetErrorString(error));
}

}  // namespace

void load_kernels() {
  for (const KernelFunction function : kernel_functions) {
    cudaFuncAttributes attributes{};
    check(cudaFuncGetAttributes(&attributes, reinterpret_cast<const void*>(function)));
  }
}

void launch_kernel(const TensorbusKernel& kernel, CUstream stream) {
  const Launch launch = plan_launch(kernel);
  void* parameters[] = {const_cast<TensorbusKernel*>(&kernel)};
  check(cudaLaunchKernel(reinterpret_cast<const void*>(kernel_functions[kernel.kind]), launch.grid,
                         launch.threads, parameters, 0, stream));
}

void repoint_kernel(const TensorbusKernel& kernel, CUgraphExec graph, CUgraphNode node) {
  const Launch launch = plan_launch(kernel);
  void* parameters[] = {const_cast<TensorbusKernel*>(&kernel)};
  cudaKernelNodeParams changed{};
  changed.func = reinterpret_cast<void*>(kernel_functions[kernel.kind]);
  changed.gridDim = launch.grid;
  changed.blockDim = launch.threads;
  changed.kernelParams = parameters;
  check(cudaGraphExecKernelNodeSetParams(graph, node, &changed));
}

}  // namespace tensorbus::cuda
