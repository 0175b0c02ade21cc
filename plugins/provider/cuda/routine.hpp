#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "cuda/own_kernel.hpp"

namespace tensorbus::provider::cuda {

/// One way to do a step: a library's call, a kernel of our own, or one and then the other.
struct Routine {
  using Call = std::function<void(const Arguments&, cudaStream_t)>;

  /// `early` is as for `OwnKernel::launch`.
  void queue(const Arguments& arguments, cudaStream_t stream, bool early = false) const {
    if (call) call(arguments, stream);
    if (kernel) kernel->launch(arguments, stream, early);
  }

  std::string name;
  std::size_t workspace_bytes = 0;  // beyond the counters
  Call call;
  std::optional<OwnKernel> kernel;
};

/// The part of the workspace that a library may have.
inline void* library_workspace(const Arguments& arguments) {
  return arguments.workspace != nullptr ? arguments.workspace + counter_bytes : nullptr;
}

/// The largest power of two, up to the arena's alignment, of which a view's address is a multiple.
inline std::size_t alignment_of(const Tensor& view) {
  const std::size_t bits = view.byte_offset() | arena_alignment;
  return bits & (0 - bits);
}

/// What a library is asked for.
struct Request {
  const Problem& problem;
  bool use_tf32;
  std::string only;  // the name of the one routine that is wanted, or nothing
  /// Takes each routine, the most promising first. Returns whether it wants more.
  std::function<bool(Routine)> take;
};

/// A handle of cuDNN or cuBLASLt. Any thread may use it and its routines, which it must outlive.
class Library {
 public:
  virtual ~Library() = default;
  /// Offers routines for the whole step, epilogue included; perhaps none.
  virtual void offer(const Request& request) = 0;
};

/// For convolutions and attention. The names of its routines start with "cuDNN".
std::unique_ptr<Library> open_cudnn();
/// For products whose rows and columns lie as in matrices. Its names start with "cuBLASLt".
std::unique_ptr<Library> open_cublas();
std::size_t cudnn_version();
std::size_t cublas_version();

}  // namespace tensorbus::provider::cuda
