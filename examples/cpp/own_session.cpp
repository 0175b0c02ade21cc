// The same as model_node.cpp with an Ort::Session of your own, for a model that turns "x" into a
// "y" of the same shape. It reads one message and writes the next in place.
//
// usage: own_session MODEL.onnx DEVICE

#include <iostream>
#include <tensorbus/ort.hpp>
#include <tensorbus/publisher.hpp>
#include <tensorbus/subscriber.hpp>

namespace tb = tensorbus;

int main(int argc, char** argv) try {
  if (argc != 3) throw tb::ArgumentError("usage: own_session MODEL.onnx DEVICE");
  const Ort::Env env;
  const tb::Stream stream = tb::ort::create_stream(argv[2]);
  Ort::SessionOptions options;
  tb::ort::configure_session_options(options, stream);
  Ort::Session session(env, argv[1], options);
  tb::Publisher results("results", {.device = stream.device()});
  tb::Subscriber frames("frames", {.device = stream.device()});

  while (const auto frame = frames.receive({}, stream)) {
    const tb::Tensor x = frame->tensor();
    tb::Loan result = results.loan(x.shape(), x.dtype(), {stream, frame->stamp_ns()});
    Ort::IoBinding binding(session);
    binding.BindInput("x", tb::ort::from_input_tensor_msg(x, stream).value());
    binding.BindOutput("y", tb::ort::from_output_tensor_msg(result.tensor(), stream).value());
    session.Run(Ort::RunOptions(), binding);
    result.publish();
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
