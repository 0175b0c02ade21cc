// The C++ side of test_languages.py. Each role prints a tensor's address and its value's, and holds
// that memory until its input ends.
//
// usage: ort_peer publish DEVICE | ort_peer session DEVICE MODEL

#include <array>
#include <iostream>

#include "tensorbus/ort.hpp"
#include "tensorbus/publisher.hpp"
#include "tensorbus/subscriber.hpp"

namespace {

using namespace tensorbus;

void show_and_hold(const Tensor& tensor, const Ort::Value& value) {
  std::cout << tensor.data() << ' ' << value.GetTensorRawData() << '\n' << std::flush;
  std::cin.get();
}

void publish(const Stream& stream) {
  const std::array<float, 8> values{0, 1, 2, 3, 4, 5, 6, 7};
  const Tensor x = ort::allocate_tensor_msg({2, 4}, ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, stream);
  const ort::OrtTensorView view = ort::from_output_tensor_msg(x, stream);
  copy(x, Tensor(TensorView(values.data(), x.shape(), x.dtype())), stream);
  Publisher publisher("x", {.device = stream.device()});
  publisher.send(x, {stream});
  if (publisher.stats().bytes_copied != 0) throw Error("the tensor was copied");
  show_and_hold(x, view.value());
}

void serve(const Stream& stream, const char* model) {
  const Ort::Env env;
  Ort::SessionOptions options;
  ort::configure_session_options(options, stream);
  if (stream) options.AddConfigEntry("session.disable_cpu_ep_fallback", "1");
  Ort::Session session(env, model, options);
  Publisher publisher("y", {.device = stream.device()});
  Subscriber subscriber("x");

  const Tensor x = subscriber.receive({}, stream)->tensor();
  const ort::OrtTensorView input = ort::from_input_tensor_msg(x, stream);
  Loan y = publisher.loan(x.shape(), x.dtype(), {stream});
  Ort::IoBinding binding(session);
  binding.BindInput("x", input.value());
  binding.BindOutput("y", ort::from_output_tensor_msg(y.tensor(), stream).value());
  session.Run(Ort::RunOptions(), binding);
  y.publish();
  show_and_hold(x, input.value());
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 3) return 2;
  const Stream stream = ort::create_stream(argv[2]);
  argc == 3 ? publish(stream) : serve(stream, argv[3]);
}
