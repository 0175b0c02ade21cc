#pragma once

#include <array>

#include "kernels/device/arguments.cuh"

namespace tensorbus::provider {

/// Shared memory is poisoned for each block, and ends at a page that cannot be touched.
void launch_on_host(void (*kernel)(Arguments), std::array<unsigned, 3> grid, unsigned threads,
                    unsigned shared_bytes, const Arguments& arguments);

}  // namespace tensorbus::provider
