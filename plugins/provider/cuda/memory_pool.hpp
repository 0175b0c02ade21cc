#pragma once

#include <cstddef>
#include <memory>
#include <mutex>
#include <span>

#include "cuda/handles.hpp"

namespace tensorbus::provider::cuda {

/// Device memory that comes and goes without a wait for anyone's work, which cudaFree would make.
class MemoryPool {
 public:
  struct Return {
    MemoryPool* pool = nullptr;
    void operator()(std::byte* address) const { pool->free(address); }
  };
  using Block = std::unique_ptr<std::byte, Return>;

  explicit MemoryPool(int ordinal);

  /// Each of these is done, and ready for any stream, when it returns.
  Block allocate(std::size_t bytes);
  Block zeros(std::size_t bytes);
  Block upload(std::span<const std::byte> bytes);

  void free(void* address) noexcept;
  void delay_reuse(cudaStream_t stream);
  void trim() noexcept;

 private:
  int ordinal_;
  Owner<cudaMemPool_t, cudaMemPoolDestroy> pool_;
  OwnedStream allocations_ = make_stream();
  OwnedStream frees_ = make_stream();  // the only one here that waits for the application's work
  std::mutex mutex_;
  OwnedEvent last_use_ = make_event();
};

}  // namespace tensorbus::provider::cuda
