#include "cuda/scope.hpp"

#include "cuda/driver.hpp"
#include "cuda/handles.hpp"

namespace tensorbus::provider::cuda {

// The runtime cannot tell "device 0" from "none", and would start device 0 to restore the latter.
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
