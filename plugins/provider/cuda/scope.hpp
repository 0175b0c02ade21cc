#pragma once

#include <cuda_runtime_api.h>

struct CUctx_st;

namespace tensorbus::provider::cuda {

/// Every call into CUDA is made inside one. It makes a device current, and exempts this thread from
/// the bans that a capture by the application lays on all threads. Both are put back afterwards.
class Scope {
 public:
  /// A failure shows in the first call that is made inside.
  explicit Scope(int ordinal) noexcept;
  ~Scope();
  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;

 private:
  CUctx_st* previous_ = nullptr;
  cudaStreamCaptureMode mode_ = cudaStreamCaptureModeRelaxed;
};

}  // namespace tensorbus::provider::cuda
