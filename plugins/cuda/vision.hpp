#pragma once

#include <cuda.h>

#include "memory/plugin_kernels.h"

// All of this needs the device's context to be current.

namespace tensorbus::cuda {

/// CUDA loads a kernel on its first use, which should not fall inside a capture.
void load_kernels();
void launch_kernel(const TensorbusKernel& kernel, CUstream stream);
void repoint_kernel(const TensorbusKernel& kernel, CUgraphExec graph, CUgraphNode node);

}  // namespace tensorbus::cuda
