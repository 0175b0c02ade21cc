#pragma once

#include <cuda.h>

#include "memory/plugin_abi.h"

namespace tensorbus::cuda {

/// Needs the device's context to be current.
void launch_strided_copy(const TensorbusStridedCopy& copy, CUstream stream);

}  // namespace tensorbus::cuda
