#pragma once

#include <vector>

#include "cuda/cudnn_descriptor.hpp"
#include "kernels/kernel.hpp"

namespace tensorbus::provider::cuda {

/// A step in cuDNN's terms, or nothing if it has no fast kernels for that. A tensor's id is its
/// slot plus one, and the scale of attention follows the output.
std::vector<Descriptor> operations_of(const Problem& problem);

}  // namespace tensorbus::provider::cuda
