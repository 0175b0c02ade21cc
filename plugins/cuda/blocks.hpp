#pragma once

// Shareable GPU memory, from the driver's virtual-memory interface. Unlike cudaIpc handles, these
// blocks outlive the process that made them, and can be mapped read-only.

#include <cstddef>

namespace tensorbus::cuda {

/// 0 if the device cannot share memory.
std::size_t block_granularity(int device);

// These need the device's context to be current.
void* create_block(int device, std::size_t size, int& descriptor);
void* map_block_readonly(int device, int descriptor, std::size_t size);
void unmap_block(void* data, std::size_t size) noexcept;

}  // namespace tensorbus::cuda
