#pragma once

#include <functional>
#include <memory>
#include <string>

#include "cuda/kernels.hpp"

namespace tensorbus::provider::cuda {

/// One way in which a library can do a step.
struct Routine {
  std::string name;
  std::size_t workspace_bytes = 0;
  std::function<void(const Pointers&, void* workspace, cudaStream_t)> queue;
};

/// Takes each routine that a library offers, the most promising first. Returns whether it wants
/// more.
using RoutineSink = std::function<bool(Routine)>;

/// A handle of cuDNN or cuBLASLt. Any thread may use it and its routines, which it must outlive.
class Library {
 public:
  virtual ~Library() = default;
  /// Offers routines for the whole step, epilogue included; perhaps none.
  virtual void offer(const Step& step, bool use_tf32, const RoutineSink& sink) = 0;
};

std::unique_ptr<Library> open_convolutions();
std::unique_ptr<Library> open_matrix_products();

}  // namespace tensorbus::provider::cuda
