#pragma once

#include <span>

#include "tensorbus/model.hpp"

namespace tensorbus::detail {

/// Keeps other libraries' GPU memory until the work queued on `stream` so far has finished. Their
/// allocators know nothing of that stream, and would hand the memory out again under the run.
void hold_foreign_memory(std::span<const NamedTensor> inputs, std::span<const NamedTensor> outputs,
                         const Stream& stream);

}  // namespace tensorbus::detail
