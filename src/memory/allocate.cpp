#include <ctime>
#include <limits>
#include <map>

#include "memory/completions.hpp"
#include "memory/pool.hpp"
#include "tensor/text.hpp"
#include "tensorbus/error.hpp"
#include "tensorbus/layout.hpp"
#include "tensorbus/memory.hpp"

namespace tensorbus {
namespace {

using detail::Pool;

/// One pool for each device, limited only by that device's memory.
class ProcessPools {
 public:
  Pool& on(Device device) {
    trim();
    const std::lock_guard lock(mutex_);
    Ref<Pool>& pool = pools_[{device.kind(), device.index()}];
    if (!pool) pool = make_ref<Pool>(device, std::numeric_limits<std::size_t>::max());
    return *pool;
  }

  void trim() {
    timespec now{};
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    const std::lock_guard lock(mutex_);
    if (std::exchange(trimmed_at_, now.tv_sec) == now.tv_sec) return;
    for (const auto& [device, pool] : pools_) pool->trim();
  }

 private:
  std::mutex mutex_;
  std::map<std::pair<DeviceKind, int>, Ref<Pool>> pools_;
  std::time_t trimmed_at_ = 0;
};

}  // namespace

void detail::trim_process_pools() { per_process<ProcessPools>().trim(); }

Tensor allocate(const Dims& shape, DType dtype, Device device, const Stream& stream) {
  const std::size_t bytes = byte_count(shape, dtype);
  const Stream user = stream.on(device);
  Pool& pool = detail::per_process<ProcessPools>().on(device);
  auto slot = pool.try_acquire(bytes);
  if (!slot && pool.could_ever_hold(bytes)) {
    // Slots that were dropped may only be waiting for the GPU.
    detail::Deadline deadline(std::chrono::seconds(10));
    detail::await_completions(deadline);
    slot = pool.try_acquire(bytes);
  }
  if (!slot) {
    using detail::format_bytes;
    detail::fail<LimitError>("cannot allocate ", dtype, " ", shape, " (", format_bytes(bytes),
                             ") on ", device, ": it has ", format_bytes(pool.limit()),
                             ", of which this process's tensors hold ",
                             format_bytes(pool.reserved_bytes()));
  }
  slot->record_stream(user);
  const TensorView view(slot->data(), shape, dtype, device);
  return Tensor(view, std::move(slot));
}

}  // namespace tensorbus
