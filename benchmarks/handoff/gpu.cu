// Hand-offs that end on a GPU: tensorbus, and bare CUDA programs that do the least that could work.

#include <cuda_runtime.h>

#include <stdexcept>

#include "harness.hpp"
#include "tensorbus/publisher.hpp"
#include "tensorbus/subscriber.hpp"

namespace handoff {
namespace {

namespace tb = tensorbus;
constexpr tb::Device gpu = tb::Device::cuda(0);

// Both touch 64 bytes, whatever the message's size, so that the hand-off is what is timed.
__global__ void write_payload(char* payload, char value) { payload[threadIdx.x] = value; }
__device__ char sink[64];
__global__ void read_payload(const char* payload) { sink[threadIdx.x] = payload[threadIdx.x]; }

void check(cudaError_t error) {
  if (error != cudaSuccess) throw std::runtime_error(cudaGetErrorString(error));
}

cudaStream_t new_stream() {
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  return stream;
}

// With `uploads`, the writer has no GPU work: it publishes a frame that is in host memory.
int measure_tensorbus(const Settings& settings, bool uploads) {
  const auto make_writer = [&] {
    tb::Publisher publisher("handoff", {.device = uploads ? tb::Device::cpu() : gpu});
    publisher.wait_for_subscribers(1);
    const cudaStream_t stream = uploads ? nullptr : new_stream();
    return [&, stream, publisher = std::move(publisher)](std::int64_t start) mutable {
      tb::Loan loan = publisher.loan(
          {settings.bytes}, tb::dtypes::uint8,
          {.stream = tb::Stream::borrow(stream, publisher.device()), .stamp_ns = start});
      if (!uploads)
        write_payload<<<1, 64, 0, stream>>>(static_cast<char*>(loan.tensor().mutable_data()), 1);
      loan.publish();
    };
  };
  const auto make_reader = [&] {
    tb::Subscriber subscriber("handoff", {.device = gpu, .spin = 60s});
    return [&, stream = new_stream(), subscriber = std::move(subscriber)]() mutable {
      const auto message = subscriber.receive({}, tb::Stream::borrow(stream, gpu));
      if (!uploads)
        read_payload<<<1, 64, 0, stream>>>(static_cast<const char*>(message->tensor().data()));
      check(cudaStreamSynchronize(stream));
      return now_ns() - message->stamp_ns();
    };
  };
  return measure(settings, make_writer, make_reader);
}

// One buffer, shared once. The writer waits for its kernel, and then sets a flag.
int measure_bare_kernels(const Settings& settings) {
  struct Shared {
    cudaIpcMemHandle_t handle;
    std::atomic<bool> is_exported{false};
    std::atomic<std::int64_t> start{0};
  };
  auto& shared = make_shared_across_fork<Shared>();
  const auto make_writer = [&] {
    char* payload = nullptr;
    check(cudaMalloc(&payload, settings.bytes));
    check(cudaIpcGetMemHandle(&shared.handle, payload));
    shared.is_exported = true;
    return [&, payload, stream = new_stream()](std::int64_t start) {
      write_payload<<<1, 64, 0, stream>>>(payload, 1);
      check(cudaStreamSynchronize(stream));
      shared.start = start;
    };
  };
  const auto make_reader = [&] {
    const cudaStream_t stream = new_stream();
    while (!shared.is_exported) usleep(1000);
    void* payload = nullptr;
    check(cudaIpcOpenMemHandle(&payload, shared.handle, cudaIpcMemLazyEnablePeerAccess));
    return [&, payload, stream, last = std::int64_t{0}]() mutable {
      while (shared.start == last) continue;
      last = shared.start;
      read_payload<<<1, 64, 0, stream>>>(static_cast<const char*>(payload));
      check(cudaStreamSynchronize(stream));
      return now_ns() - last;
    };
  };
  return measure(settings, make_writer, make_reader);
}

// No hand-off at all: the reader uploads pinned memory of its own.
int measure_bare_upload(const Settings& settings) {
  const auto make_reader = [&] {
    void* pinned = nullptr;
    void* on_gpu = nullptr;
    check(cudaMallocHost(&pinned, settings.bytes));
    check(cudaMalloc(&on_gpu, settings.bytes));
    return [&, pinned, on_gpu, stream = new_stream()] {
      const std::int64_t start = now_ns();
      check(cudaMemcpyAsync(on_gpu, pinned, settings.bytes, cudaMemcpyHostToDevice, stream));
      check(cudaStreamSynchronize(stream));
      return now_ns() - start;
    };
  };
  return measure(settings, [] { return [](std::int64_t) {}; }, make_reader);
}

}  // namespace
}  // namespace handoff

int main(int argc, char** argv) {
  handoff::Settings settings(argc, argv);
  settings.is_pinned = false;  // The driver's threads, and ours, would share the one processor.
  const bool uploads = settings.name.ends_with("upload");
  if (settings.name.starts_with("tensorbus")) return handoff::measure_tensorbus(settings, uploads);
  return uploads ? handoff::measure_bare_upload(settings) : handoff::measure_bare_kernels(settings);
}
