#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "cuda/memory_pool.hpp"
#include "cuda/own_kernel.hpp"
#include "cuda/shared_cache.hpp"
#include "cuda/tuner.hpp"
#include "runtime/device.hpp"

namespace tensorbus::provider::cuda {

/// What all programs on one device share.
struct Context {
  explicit Context(int device) : ordinal(device) {}

  const int ordinal;
  MemoryPool pool{ordinal};
  Tuner tuner{pool};
  SharedCache<std::uint64_t, MemoryPool::Block> constants;
};

class CudaProgram : public Program {
 public:
  /// Where a step's tensor lies. `offset` counts bytes from the start of that place.
  struct Location {
    Place place;
    std::size_t offset;
    std::size_t number;  // of an input or output
    const std::byte* constant;
  };

  struct Task {
    std::vector<Location> locations;  // the inputs, then the output
    std::optional<OwnKernel> kernel;
    std::shared_ptr<const Routine> routine;  // if there is no kernel of our own

    bool touches_bound_memory() const;
    Pointers pointers(std::byte* arena, const Addresses& addresses) const;
  };

  CudaProgram(Context& context, const Plan& plan, const Options& options, const Log& log);

  ~CudaProgram() override;

  std::unique_ptr<Instance> instantiate() override;

  Context& context() const { return context_; }
  const std::vector<Task>& tasks() const { return tasks_; }
  std::size_t arena_bytes() const { return arena_bytes_; }
  std::size_t workspace_bytes() const { return workspace_bytes_; }

 private:
  Location locate(const Plan& plan, const Tensor& tensor);

  Context& context_;
  std::vector<std::shared_ptr<const MemoryPool::Block>> constants_;
  std::vector<Task> tasks_;
  std::size_t arena_bytes_;
  std::size_t workspace_bytes_ = 0;
};

}  // namespace tensorbus::provider::cuda
