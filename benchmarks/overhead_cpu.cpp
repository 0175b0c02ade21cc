// Times `Model::run` beside ONNX Runtime's own run of a binding made beforehand, for
// suites/overhead.py. Prints a line of samples, in µs, for each.
//
// usage: overhead_cpu MODEL ADDRESSES     (from "x" to "y", both float32 [1, 4])

#include <array>
#include <chrono>
#include <cstring>
#include <iostream>
#include <vector>

#include "tensorbus/model.hpp"
#include "tensorbus/ort.hpp"

namespace {

namespace tb = tensorbus;

constexpr int rounds = 4000;
constexpr int warm_up_rounds = 200;
constexpr std::size_t calls_per_sample = 16;

template <class Call>
double sample(const Call& call) {
  const auto start = std::chrono::steady_clock::now();
  for (std::size_t index = 0; index < calls_per_sample; ++index) call(index);
  const std::chrono::duration<double, std::micro> time = std::chrono::steady_clock::now() - start;
  return time.count() / calls_per_sample;
}

tb::Tensor row(float value) {
  tb::Tensor tensor = tb::allocate({1, 4}, tb::dtypes::float32);
  std::fill_n(static_cast<float*>(tensor.mutable_data()), 4, value);
  return tensor;
}

void print(const char* name, const std::vector<double>& samples) {
  std::cout << name;
  for (const double time : std::span(samples).subspan(warm_up_rounds)) std::cout << ' ' << time;
  std::cout << '\n';
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  const std::size_t addresses = std::stoul(argv[2]);
  const Ort::Env env;
  Ort::SessionOptions options;
  options.SetIntraOpNumThreads(1);
  Ort::Session session(env, argv[1], options);
  const Ort::RunOptions run_options;
  tb::Model model(argv[1], {.threads = 1});

  std::vector<std::array<tb::NamedTensor, 1>> inputs, outputs;
  std::vector<tb::Tensor> bare_outputs;
  std::vector<Ort::IoBinding> bindings;
  for (std::size_t index = 0; index < addresses; ++index) {
    const tb::Tensor x = row(static_cast<float>(index + 1));
    inputs.push_back({{{"x", x}}});
    outputs.push_back({{{"y", row(0)}}});
    bare_outputs.push_back(row(-1));
    Ort::IoBinding& binding = bindings.emplace_back(session);
    binding.BindInput("x", tb::ort::from_input_tensor_msg(x).value());
    binding.BindOutput("y", tb::ort::from_output_tensor_msg(bare_outputs.back()).value());
  }

  // In turns, so that both meet the same noise.
  std::vector<double> ours, bare;
  for (int round = 0; round < warm_up_rounds + rounds; ++round) {
    ours.push_back(
        sample([&](std::size_t i) { model.run(inputs[i % addresses], outputs[i % addresses]); }));
    bare.push_back(
        sample([&](std::size_t i) { session.Run(run_options, bindings[i % addresses]); }));
  }
  for (std::size_t index = 0; index < addresses; ++index) {
    const tb::Tensor& y = outputs[index][0].tensor;
    if (std::memcmp(y.data(), bare_outputs[index].data(), y.nbytes()) != 0) return 1;
  }
  print("ours", ours);
  print("bare", bare);
}
