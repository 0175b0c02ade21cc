#include <gtest/gtest.h>

#include <numeric>
#include <vector>

#include "support/cuda_on_host.hpp"

namespace tensorbus::cuda_on_host {
namespace {

__global__ void sum_blocks(const int* values, int* total, bool with_barrier) {
  __shared__ int sums[8];
  int sum = values[blockIdx.x * blockDim.x + threadIdx.x];
  for (int step = 16; step > 0; step /= 2) sum += __shfl_xor_sync(~0U, sum, step);
  if (threadIdx.x % 32 == 0) sums[threadIdx.x / 32] = sum;
  if (with_barrier) __syncthreads();
  if (threadIdx.x < 8) atomicAdd(total, sums[threadIdx.x]);
}

TEST(CudaOnHost, AMissingBarrierShows) {
  std::vector<int> values(3 * 256);
  std::iota(values.begin(), values.end(), 0);
  for (const bool with_barrier : {true, false}) {
    int total = 0;
    launch(3, 256, [&] { sum_blocks(values.data(), &total, with_barrier); });
    EXPECT_EQ(total == 767 * 768 / 2, with_barrier);
  }
}

TEST(CudaOnHost, ThreadsThatReturnedHoldNobodyUp) {
  launch(2, dim3(8, 5), [] {
    if (threadIdx.x >= 4) return;
    EXPECT_EQ(__ballot_sync(~0U, threadIdx.x % 2), threadIdx.y < 4 ? 0x0A0A0A0AU : 0x0AU);
    EXPECT_EQ(__syncthreads_count(threadIdx.x == 1), 5);
  });
}

TEST(CudaOnHost, NarrowFloatsRoundToEven) {
  for (unsigned short bits = 0; bits < 0x7BFF; ++bits) {
    const float low = __half2float({bits});
    const float high = __half2float({static_cast<unsigned short>(bits + 1)});
    ASSERT_EQ(__float2half_rn(-low).bits, bits | 0x8000);
    ASSERT_EQ(__float2half_rn((low + high) / 2).bits, bits + bits % 2);
  }
  EXPECT_EQ(__half2float({0x3E00}), 1.5F);
  EXPECT_EQ(__float2half_rn(65520).bits, 0x7C00);
  EXPECT_EQ(__bfloat162float(__float2bfloat16_rn(257)), 256);
  EXPECT_EQ(__bfloat162float(__float2bfloat16_rn(259)), 260);
}

}  // namespace
}  // namespace tensorbus::cuda_on_host
