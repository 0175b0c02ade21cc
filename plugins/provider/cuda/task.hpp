#pragma once

#include <vector>

#include "cuda/routine.hpp"
#include "runtime/device.hpp"

namespace tensorbus::provider::cuda {

/// Where a step's tensor lies. `offset` counts bytes from the start of that place.
struct Location {
  Place place;
  std::size_t offset;
  std::size_t number;  // of an input or output
  const std::byte* constant;
};

/// A step, ready to be queued.
struct Task {
  bool touches_bound_memory() const;
  /// All but the workspace, and what to prefetch.
  Arguments arguments(std::byte* arena, const Addresses& addresses) const;

  std::vector<Location> locations;  // the inputs, then the output
  std::shared_ptr<const Routine> routine;
  std::vector<std::size_t> after;
  std::size_t workspace_offset = 0;
  std::array<Arguments::Range, 2> upcoming{};
};

/// Lays out the workspace so that tasks which may run together share none of it, adding to `after`
/// where that would take too much. Returns its size. It must be zeroed once.
std::size_t place_workspaces(std::vector<Task>& tasks);

/// Has our own kernels prefetch the weights of the products that soon follow them.
void plan_prefetches(std::vector<Task>& tasks, const Plan& plan);

}  // namespace tensorbus::provider::cuda
