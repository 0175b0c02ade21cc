#pragma once

#include "memory/plugin_kernels.h"

namespace tensorbus::testing {

/// Runs the CUDA plugin's kernel, with the grid that a GPU would get.
void run_on_host(const TensorbusKernel& kernel);

}  // namespace tensorbus::testing
