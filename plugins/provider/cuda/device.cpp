#include "runtime/device.hpp"

#include <mutex>

#include "cuda/capture.hpp"
#include "cuda/program.hpp"
#include "cuda/scope.hpp"

namespace tensorbus::provider::cuda {
namespace {

cudaStream_t native(Stream stream) { return static_cast<cudaStream_t>(stream); }

class CudaEvent : public Event {
 public:
  explicit CudaEvent(int ordinal) : ordinal_(ordinal) {}
  ~CudaEvent() override {
    const Scope scope(ordinal_);
    event_.reset();
  }

  void record(Stream stream) override {
    const Scope scope(ordinal_);
    check(cudaEventRecord(event_.get(), native(stream)), "record an event");
  }
  void delay(Stream stream) override {
    const Scope scope(ordinal_);
    check(cudaStreamWaitEvent(native(stream), event_.get()), "make a stream wait");
  }
  void wait() override {
    const Scope scope(ordinal_);
    check(cudaEventSynchronize(event_.get()), "wait for an event");
  }

 private:
  int ordinal_;
  OwnedEvent event_ = make_event();
};

class CudaDevice : public Device {
 public:
  explicit CudaDevice(int ordinal) : ordinal_(ordinal) {}

  ~CudaDevice() override {
    if (!context_) return;
    const Scope scope(ordinal_);
    context_.reset();
  }

  void* allocate(std::size_t bytes) override {
    const Scope scope(ordinal_);
    return context().pool.allocate(bytes).release();
  }

  void free(void* address) noexcept override { context_->pool.free(address); }

  void delay_reuse(Stream stream) override {
    const Scope scope(ordinal_);
    context().pool.delay_reuse(native(stream));
  }

  void trim() noexcept override {
    std::unique_lock lock(mutex_);
    if (!context_) return;
    lock.unlock();
    const Scope scope(ordinal_);
    context_->pool.trim();
  }

  // This thread's default stream comes after the legacy one, where plain CUDA programs and PyTorch
  // work, yet disturbs no capture on any other.
  void copy(void* to, const void* from, std::size_t bytes, std::optional<Stream> stream) override {
    const Scope scope(ordinal_);
    check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault,
                          native(stream.value_or(cudaStreamPerThread))),
          "copy a tensor");
    if (!stream) wait_for(cudaStreamPerThread);
  }

  std::shared_ptr<void> create_stream() override {
    const Scope scope(ordinal_);
    return {make_stream().release(), [ordinal = ordinal_](cudaStream_t stream) {
              const Scope ending(ordinal);
              OwnedStream::deleter_type{}(stream);
            }};
  }

  std::unique_ptr<Event> create_event() override {
    const Scope scope(ordinal_);
    return std::make_unique<CudaEvent>(ordinal_);
  }

  std::uint64_t capture_id(Stream stream) override {
    const Scope scope(ordinal_);
    return capture_state(native(stream)).id;
  }

  void wait_for(Stream stream) override {
    const Scope scope(ordinal_);
    check(cudaStreamSynchronize(native(stream)), "finish the stream's work");
  }

  void wait_for_everything() override {
    const Scope scope(ordinal_);
    const std::lock_guard gate(capture_gate());
    check(cudaDeviceSynchronize(), "finish the device's work");
  }

  std::unique_ptr<Program> load(const Plan& plan, const Options& options, const Log& log) override {
    const Scope scope(ordinal_);
    return std::make_unique<CudaProgram>(context(), plan, options, log);
  }

 private:
  Context& context() {
    const std::lock_guard lock(mutex_);
    if (!context_) {
      check(cudaSetDevice(ordinal_), "start the GPU");
      context_ = std::make_unique<Context>(ordinal_);
    }
    return *context_;
  }

  int ordinal_;
  std::mutex mutex_;
  std::unique_ptr<Context> context_;
};

}  // namespace
}  // namespace tensorbus::provider::cuda

namespace tensorbus::provider {

std::vector<std::unique_ptr<Device>> find_devices(std::string& problem) {
  int count = 0;
  if (const cudaError_t status = cudaGetDeviceCount(&count); status != cudaSuccess) {
    problem = status == cudaErrorInsufficientDriver ? "the NVIDIA driver is missing, or too old"
                                                    : cudaGetErrorString(status);
    return {};
  }
  std::vector<std::unique_ptr<Device>> devices;
  devices.reserve(count);
  for (int ordinal = 0; ordinal < count; ++ordinal)
    devices.push_back(std::make_unique<cuda::CudaDevice>(ordinal));
  return devices;
}

}  // namespace tensorbus::provider
