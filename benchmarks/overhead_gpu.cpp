// A run of the execution provider with new addresses, beside a bare launch of the same kernels as a
// graph. Prints one line of microseconds for each of the two, and for each way of waiting.
#define ORT_API_MANUAL_INIT
#include <cuda_runtime_api.h>
#include <dlfcn.h>
#include <onnxruntime_cxx_api.h>
#include <tensorbus_provider.h>

#include <array>
#include <chrono>
#include <iostream>
#include <map>
#include <numeric>
#include <stdexcept>
#include <string>
#include <vector>

namespace {

constexpr std::size_t buffers = 8;

void check(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status));
}

void load_onnxruntime(const char* path) {
  void* library = dlopen(path, RTLD_NOW);
  if (library == nullptr) throw std::runtime_error(dlerror());
  const auto base = reinterpret_cast<decltype(&OrtGetApiBase)>(dlsym(library, "OrtGetApiBase"));
  Ort::InitApi(base()->GetApi(ORT_API_VERSION));
}

Ort::ConstEpDevice first_gpu(const Ort::Env& env) {
  for (const Ort::ConstEpDevice& device : env.GetEpDevices()) {
    if (device.EpName() == std::string(TENSORBUS_PROVIDER_NAME)) return device;
  }
  throw std::runtime_error("the provider has no GPU");
}

/// Binds `x` and `y`, which have one shape, to memory of our own, as a message's would be.
class Bound {
 public:
  Bound(Ort::Session& session, const OrtMemoryInfo* gpu, float first)
      : shape_(session.GetInputTypeInfo(0).GetTensorTypeAndShapeInfo().GetShape()),
        values_(std::reduce(shape_.begin(), shape_.end(), std::int64_t{1}, std::multiplies{})),
        binding(session) {
    std::iota(values_.begin(), values_.end(), first);
    check(cudaMalloc(reinterpret_cast<void**>(&x_), 2 * bytes()));
    check(cudaMemcpy(x_, values_.data(), bytes(), cudaMemcpyHostToDevice));
    binding.BindInput(
        "x", Ort::Value::CreateTensor(gpu, x_, values_.size(), shape_.data(), shape_.size()));
    binding.BindOutput(
        "y", Ort::Value::CreateTensor(gpu, y(), values_.size(), shape_.data(), shape_.size()));
  }
  Bound(const Bound&) = delete;
  Bound& operator=(const Bound&) = delete;
  ~Bound() { cudaFree(x_); }

  /// Returns the output, and clears it.
  std::vector<float> take_answer() {
    check(cudaMemcpy(values_.data(), y(), bytes(), cudaMemcpyDeviceToHost));
    check(cudaMemset(y(), 0, bytes()));
    check(cudaDeviceSynchronize());
    return values_;
  }

 private:
  std::size_t bytes() const { return values_.size() * sizeof(float); }
  float* y() const { return x_ + values_.size(); }

  std::vector<std::int64_t> shape_;
  std::vector<float> values_;
  float* x_ = nullptr;

 public:
  Ort::IoBinding binding;
};

void measure(const char* provider, const char* model) {
  Ort::Env env(ORT_LOGGING_LEVEL_ERROR);
  env.RegisterExecutionProviderLibrary(TENSORBUS_PROVIDER_NAME, provider);
  const Ort::ConstEpDevice gpu = first_gpu(env);
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));

  Ort::SessionOptions settings;
  settings.AddConfigEntry("session.disable_cpu_ep_fallback", "1");
  settings.AppendExecutionProvider_V2(
      env, {gpu},
      std::unordered_map<std::string, std::string>{
          {TENSORBUS_PROVIDER_ENABLE_CUDA_GRAPH, "1"},
          {TENSORBUS_PROVIDER_WARM_UP_RUNS, "0"},
          {TENSORBUS_PROVIDER_USER_COMPUTE_STREAM,
           std::to_string(reinterpret_cast<std::uintptr_t>(stream))}});
  Ort::Session session(env, model, settings);
  Ort::RunOptions no_wait;
  no_wait.AddConfigEntry("disable_synchronize_execution_providers", "1");
  std::vector<std::unique_ptr<Bound>> bound;
  while (bound.size() < buffers) {
    bound.push_back(std::make_unique<Bound>(session, gpu.GetMemoryInfo(OrtDeviceMemoryType_DEFAULT),
                                            static_cast<float>(bound.size())));
  }
  check(cudaDeviceSynchronize());

  // Inside our capture, the provider queues the very kernels that its own graph holds.
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t bare = nullptr;
  check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  session.Run(no_wait, bound[0]->binding);
  check(cudaStreamEndCapture(stream, &graph));
  check(cudaGraphInstantiateWithFlags(&bare, graph, 0));

  using Clock = std::chrono::steady_clock;
  const auto since = [](Clock::time_point start) {
    return std::chrono::duration<double, std::micro>(Clock::now() - start).count();
  };
  std::map<std::string, std::vector<double>> samples;
  std::array<std::vector<float>, 2> answers;
  for (int round = 0; round < 20; ++round) {
    const bool ours = round % 2 == 0;
    const std::string name = ours ? "ours" : "bare";
    for (std::size_t i = 0; i < 500; ++i) {
      const Clock::time_point start = Clock::now();
      if (ours) {
        session.Run(no_wait, bound[i % buffers]->binding);
      } else {
        check(cudaGraphLaunch(bare, stream));
      }
      const double queued = since(start);
      check(cudaStreamSynchronize(stream));
      const double done = since(start);
      if (round < 2) continue;
      samples[name + "_queued"].push_back(queued);
      samples[name + "_done"].push_back(done);
    }
    answers.at(round % 2) = bound[0]->take_answer();
  }
  if (answers[0] != answers[1] || answers[0] == bound[1]->take_answer()) {
    throw std::runtime_error("the answers do not belong to their inputs");
  }
  for (const auto& [name, times] : samples) {
    std::cout << name;
    for (const double time : times) std::cout << ' ' << time;
    std::cout << '\n';
  }
  check(cudaGraphExecDestroy(bare));
  check(cudaGraphDestroy(graph));
}

}  // namespace

int main(int count, char** arguments) try {
  if (count != 4)
    throw std::invalid_argument("usage: overhead_gpu ONNXRUNTIME.so PROVIDER.so MODEL.onnx");
  load_onnxruntime(arguments[1]);
  measure(arguments[2], arguments[3]);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
