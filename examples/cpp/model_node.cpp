// Runs a model with one input on each message of "frames", and publishes its outputs on "results".
//
// usage: model_node MODEL.onnx DEVICE

#include <array>
#include <iostream>
#include <tensorbus/error.hpp>
#include <tensorbus/model.hpp>
#include <tensorbus/subscriber.hpp>

namespace tb = tensorbus;

int main(int argc, char** argv) try {
  if (argc != 3) throw tb::ArgumentError("usage: model_node MODEL.onnx DEVICE");
  const tb::Device device(argv[2]);
  tb::Model model(argv[1], {.device = device});
  const tb::Stream stream = tb::Stream::create(device);
  tb::Publisher results("results", {.device = device});
  tb::Subscriber frames("frames");

  while (const auto frame = frames.receive({}, stream)) {
    const std::array inputs{tb::NamedTensor{model.inputs()[0].name, frame->tensor()}};
    results.send(model.run(inputs, stream), {stream, frame->stamp_ns(), frame->frame_id()});
    stream.synchronize();  // Take the next frame only when the GPU is ready for it.
  }
} catch (const tb::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
