#pragma once

#include <variant>

#include "cuda/kernels.hpp"

namespace tensorbus::provider::cuda {

/// One of our own kernels, set up for one step: all of a launch but the addresses.
class OwnKernel {
 public:
  explicit OwnKernel(const Step& step);

  void launch(const Pointers& pointers, cudaStream_t stream) const;
  /// Points a captured launch at other addresses. Replays that are already queued keep theirs.
  void repoint(cudaGraphExec_t graph, cudaGraphNode_t node, const Pointers& pointers) const;

 private:
  void set_up(const Step& step, const Elementwise& work);
  void set_up(const Step& step, const Pool& work);
  void set_up(const Step& step, const Reduce& work);
  std::array<void*, 2> parameters(const Pointers& pointers) const;

  const void* function_ = nullptr;
  unsigned blocks_ = 0;
  std::variant<ElementwiseArguments, PoolArguments, ReduceArguments> arguments_;
};

}  // namespace tensorbus::provider::cuda
