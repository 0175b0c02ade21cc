#include "cuda/driver.hpp"

#include "cuda/handles.hpp"

namespace tensorbus::provider::cuda {

Driver::Driver() {
  const auto find = [this](const char* name, auto& function) {
    constexpr unsigned version = 12000;
    cudaGetDriverEntryPointByVersion(name, reinterpret_cast<void**>(&function), version,
                                     cudaEnableDefault);
    if (function == nullptr) missing = name;
  };
  find("cuGetErrorName", error_name);
  find("cuCtxGetCurrent", get_context);
  find("cuCtxSetCurrent", set_context);
  find("cuModuleLoadData", load_module);
  find("cuModuleUnload", unload_module);
  find("cuModuleGetFunction", get_function);
  find("cuFuncSetAttribute", set_attribute);
  find("cuLaunchKernelEx", launch);
  find("cuGraphExecKernelNodeSetParams", set_node_parameters);
}

void Driver::require_all() const {
  if (missing != nullptr)
    detail::fail<std::runtime_error>("the NVIDIA driver lacks ", missing, "; install a newer one");
}

const Driver& driver() {
  static const Driver instance;
  return instance;
}

void check(CUresult status, const char* action) {
  if (status == CUDA_SUCCESS) return;
  const char* name = nullptr;
  driver().error_name(status, &name);
  detail::fail<std::runtime_error>("cannot ", action, ": ",
                                   name != nullptr ? name : "an unknown error");
}

}  // namespace tensorbus::provider::cuda
