#pragma once

#include <cstddef>
#include <span>

#include "planner/plan.hpp"

namespace tensorbus::provider {

/// Does a step on the host, whatever its tensors' strides and types. It folds constants, and is the
/// reference for kernels. `bases` has the start of each buffer.
void run_on_host(const Step& step, std::span<std::byte* const> bases);

}  // namespace tensorbus::provider
