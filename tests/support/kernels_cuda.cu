#include <cuda_runtime.h>

#include <cstdlib>
#include <stdexcept>

#include "support/kernels.hpp"

namespace tensorbus::testing {
namespace {

__device__ void pause_for(std::int64_t ns) {
  const auto now = [] {
    std::int64_t time;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
    return time;
  };
  for (const std::int64_t end = now() + ns; ns > 0 && now() < end;) __nanosleep(1000);
}

// With no source, it writes the frame of `seed`.
__global__ void write_words(std::uint32_t* to, const std::uint32_t* from, std::size_t count,
                            std::uint32_t seed, std::int64_t delay_ns) {
  pause_for(delay_ns);
  for (std::size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < count;
       i += gridDim.x * blockDim.x) {
    to[i] = from ? from[i] : frame_word(seed, i);
  }
}

cudaStream_t handle_of(const Stream& stream) {
  return reinterpret_cast<cudaStream_t>(stream.on(gpu).handle());
}

void check(cudaError_t error) {
  if (error != cudaSuccess) throw std::runtime_error(cudaGetErrorString(error));
}

void launch(const TensorView& to, const void* from, std::uint32_t seed, const Stream& stream,
            std::chrono::nanoseconds delay) {
  write_words<<<16, 256, 0, handle_of(stream)>>>(static_cast<std::uint32_t*>(to.mutable_data()),
                                                 static_cast<const std::uint32_t*>(from), to.size(),
                                                 seed, delay.count());
  check(cudaGetLastError());
}

}  // namespace

void GpuTest::SetUp() {
  Child probe([](const Line& parent) {
    int count = 0;
    parent.say(cudaGetDeviceCount(&count));
  });
  const auto status = static_cast<cudaError_t>(probe.hear());
  if (status == cudaSuccess) return;
  if (std::getenv("TENSORBUS_REQUIRE_GPU")) FAIL() << "needs a GPU: " << cudaGetErrorString(status);
  GTEST_SKIP() << "needs a GPU: " << cudaGetErrorString(status);
}

void launch_fill(const TensorView& frame, std::uint32_t seed, const Stream& stream,
                 std::chrono::microseconds delay) {
  launch(frame, nullptr, seed, stream, delay);
}

void launch_copy(const TensorView& destination, const TensorView& source, const Stream& stream,
                 std::chrono::microseconds delay) {
  launch(destination, source.data(), 0, stream, delay);
}

std::size_t gpu_bytes_in_use() {
  std::size_t free = 0;
  std::size_t total = 0;
  check(cudaMemGetInfo(&free, &total));
  return total - free;
}

bool is_busy(const Stream& stream) {
  const bool busy = cudaStreamQuery(handle_of(stream)) == cudaErrorNotReady;
  cudaGetLastError();
  return busy;
}

void begin_capture(const Stream& stream) {
  // The strictest mode: a careless call on any thread ends the capture.
  check(cudaStreamBeginCapture(handle_of(stream), cudaStreamCaptureModeGlobal));
}

bool end_capture(const Stream& stream) {
  cudaGraph_t graph = nullptr;
  return cudaStreamEndCapture(handle_of(stream), &graph) == cudaSuccess &&
         cudaGraphDestroy(graph) == cudaSuccess;
}

}  // namespace tensorbus::testing
