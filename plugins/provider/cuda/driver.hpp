#pragma once

#include <cuda.h>

namespace tensorbus::provider::cuda {

/// The driver's functions, found through the runtime, so that the library loads with no driver.
struct Driver {
  Driver();
  /// Throws unless it has all that our own kernels need.
  void require_all() const;

  decltype(&cuGetErrorName) error_name = nullptr;
  decltype(&cuCtxGetCurrent) get_context = nullptr;
  decltype(&cuCtxSetCurrent) set_context = nullptr;
  decltype(&cuModuleLoadData) load_module = nullptr;
  decltype(&cuModuleUnload) unload_module = nullptr;
  decltype(&cuModuleGetFunction) get_function = nullptr;
  decltype(&cuFuncSetAttribute) set_attribute = nullptr;
  decltype(&cuLaunchKernelEx) launch = nullptr;
  decltype(&cuGraphExecKernelNodeSetParams) set_node_parameters = nullptr;
  const char* missing = nullptr;
};

const Driver& driver();
void check(CUresult status, const char* action);

}  // namespace tensorbus::provider::cuda
