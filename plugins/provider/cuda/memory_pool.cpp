#include "cuda/memory_pool.hpp"

#include <cstdint>

#include "cuda/scope.hpp"

namespace tensorbus::provider::cuda {

MemoryPool::MemoryPool(int ordinal) : ordinal_(ordinal) {
  cudaMemPoolProps properties{};
  properties.allocType = cudaMemAllocationTypePinned;
  properties.location.type = cudaMemLocationTypeDevice;
  properties.location.id = ordinal;
  cudaMemPool_t pool = nullptr;
  check(cudaMemPoolCreate(&pool, &properties), "create a memory pool");
  pool_.reset(pool);
  std::uint64_t keep_all = UINT64_MAX;
  check(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &keep_all),
        "set up the memory pool");
  // Otherwise an allocation may wait for a free that is queued behind the application's work.
  int allowed = 0;
  check(cudaMemPoolSetAttribute(pool, cudaMemPoolReuseAllowInternalDependencies, &allowed),
        "set up the memory pool");
}

MemoryPool::Block MemoryPool::allocate(std::size_t bytes) {
  if (bytes == 0) return {};
  void* address = nullptr;
  const cudaError_t status =
      cudaMallocFromPoolAsync(&address, bytes, pool_.get(), allocations_.get());
  if (status != cudaSuccess) {
    cudaMemPoolTrimTo(pool_.get(), 0);  // what it gathered on the way
    check(status,
          detail::concat("allocate ", detail::format_bytes(bytes), " on GPU ", ordinal_).c_str());
  }
  Block block(static_cast<std::byte*>(address), {this});
  check(cudaStreamSynchronize(allocations_.get()), "allocate memory");
  return block;
}

MemoryPool::Block MemoryPool::zeros(std::size_t bytes) {
  Block block = allocate(bytes);
  if (!block) return block;
  check(cudaMemsetAsync(block.get(), 0, bytes, allocations_.get()), "clear memory");
  check(cudaStreamSynchronize(allocations_.get()), "clear memory");
  return block;
}

MemoryPool::Block MemoryPool::upload(std::span<const std::byte> bytes) {
  Block block = allocate(bytes.size());
  if (!block) return block;
  check(cudaMemcpyAsync(block.get(), bytes.data(), bytes.size(), cudaMemcpyHostToDevice,
                        allocations_.get()),
        "upload a constant");
  check(cudaStreamSynchronize(allocations_.get()), "upload a constant");
  return block;
}

void MemoryPool::free(void* address) noexcept {
  if (exiting) return;
  const Scope scope(ordinal_);
  cudaFreeAsync(address, frees_.get());
}

void MemoryPool::delay_reuse(cudaStream_t stream) {
  const std::lock_guard lock(mutex_);
  check(cudaEventRecord(last_use_.get(), stream), "record an event");
  check(cudaStreamWaitEvent(frees_.get(), last_use_.get()), "wait for an event");
}

void MemoryPool::trim() noexcept {
  if (exiting) return;
  // Only frees that the host has seen finish count as unused.
  cudaStreamSynchronize(frees_.get());
  cudaMemPoolTrimTo(pool_.get(), 0);
}

}  // namespace tensorbus::provider::cuda
