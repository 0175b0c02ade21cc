#include "cuda/scope.hpp"

#include <cuda.h>

#include "cuda/handles.hpp"

namespace tensorbus::provider::cuda {
namespace {

// The runtime cannot tell "device 0" from "none", and would start device 0 to restore the latter.
struct Driver {
  decltype(&cuCtxGetCurrent) get_context = nullptr;
  decltype(&cuCtxSetCurrent) set_context = nullptr;

  Driver() {
    constexpr unsigned version = 12000;
    cudaGetDriverEntryPointByVersion("cuCtxGetCurrent", reinterpret_cast<void**>(&get_context),
                                     version, cudaEnableDefault);
    cudaGetDriverEntryPointByVersion("cuCtxSetCurrent", reinterpret_cast<void**>(&set_context),
                                     version, cudaEnableDefault);
  }
};

const Driver& driver() {
  static const Driver instance;
  return instance;
}

}  // namespace

Scope::Scope(int ordinal) noexcept {
  if (exiting) return;
  if (driver().get_context != nullptr) driver().get_context(&previous_);
  cudaSetDevice(ordinal);
  cudaThreadExchangeStreamCaptureMode(&mode_);
}

Scope::~Scope() {
  if (exiting) return;
  cudaThreadExchangeStreamCaptureMode(&mode_);
  if (previous_ != nullptr) driver().set_context(previous_);
}

}  // namespace tensorbus::provider::cuda
