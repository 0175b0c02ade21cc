#pragma once

// GPU work for tests. One suite runs over both implementations: kernels_cuda.cu on a real GPU, and
// kernels_simulated.cpp anywhere.

#include <chrono>
#include <cstdint>

#include "support/bus_fixture.hpp"

namespace tensorbus::testing {

inline constexpr Device gpu = Device::cuda(0);

/// Skips without a GPU. It starts no driver in this process, so a test can still fork.
class GpuTest : public BusTest {
 protected:
  void SetUp() override;
};

/// Queues a kernel that does nothing for `delay`, and then writes the frame of `seed`.
void launch_fill(const TensorView& frame, std::uint32_t seed, const Stream& stream,
                 std::chrono::microseconds delay = {});
/// Likewise, one that copies uint32 tensors on the GPU, unknown to tensorbus.
void launch_copy(const TensorView& destination, const TensorView& source, const Stream& stream,
                 std::chrono::microseconds delay = {});

/// By all processes. A simulated GPU has none: its memory shows as host mappings.
std::size_t gpu_bytes_in_use();

bool is_busy(const Stream& stream);
void begin_capture(const Stream& stream);
/// Whether the capture survived.
bool end_capture(const Stream& stream);

}  // namespace tensorbus::testing
