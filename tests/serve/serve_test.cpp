// Model and Server from C++, in an application that is linked to an ONNX Runtime of its own.
// test_model.py and tests/cli go through the cases.

#include <onnxruntime_c_api.h>

#include <array>
#include <thread>

#include "support/kernels.hpp"
#include "tensorbus/server.hpp"

namespace tensorbus::testing {
namespace {

using Row = std::array<float, 4>;

Tensor row(float value, Device device = {}, const Stream& stream = {}) {
  const Row values{value, value, value, value};
  Tensor tensor = allocate({1, 4}, dtypes::float32, device, stream);
  copy(tensor, Tensor(TensorView(values.data(), {1, 4}, dtypes::float32)), stream);
  stream.on(device).synchronize();
  return tensor;
}

float last_of(const Tensor& tensor, const Stream& stream = {}) {
  Row values{};
  copy(Tensor(TensorView(values.data(), {1, 4}, dtypes::float32)), tensor, stream);
  stream.synchronize();
  return values.back();
}

Model doubler() { return Model(TEST_MODELS "double.onnx", {.threads = 1}); }

using Serving = GpuTest;

TEST_F(Serving, TheApplicationsOwnOnnxRuntimeIsUsed) {
  unsetenv("TENSORBUS_ORT_LIBRARY");
  const RuntimeInfo info = onnxruntime_info();
  EXPECT_EQ(info.problem, "");
  EXPECT_EQ(info.version, OrtGetApiBase()->GetVersionString());
}

TEST_F(Serving, AFinishedRunHasReleasedItsInputMessage) {
  Subscriber subscriber("in");
  Publisher("in").send(row(2));
  Model model = doubler();
  const auto outputs = model.run(std::array{NamedTensor{"x", next(subscriber).tensor()}});
  EXPECT_EQ(subscriber.stats().held, 0U);
  EXPECT_EQ(last_of(outputs.at(0).tensor), 4);
}

TEST_F(Serving, AModelOnTheCpuWaitsForTheStreamThatFillsItsInput) {
  const Stream writer = Stream::create(gpu), caller = Stream::create(gpu);
  Model model = doubler();
  const Tensor x = row(1, gpu, writer), later = row(5, gpu, writer), y = row(0, gpu, caller);
  launch_copy(x, later, writer, 50ms);
  model.run(std::array{NamedTensor{"x", x}}, std::array{NamedTensor{"y", y}}, caller);
  EXPECT_EQ(last_of(y, caller), 10);
  EXPECT_EQ(model.stats().bytes_copied, 32U);
}

TEST_F(Serving, AServerStepsReportsAndMovesItsResults) {
  std::vector<Rejection> rejections;
  Subscriber results("out");
  Server server(doubler(), {.inputs = {{"in"}},
                            .output = "out",
                            .out_device = gpu,
                            .on_reject = [&](const Rejection& r) { rejections.push_back(r); }});
  EXPECT_FALSE(server.step(0s));
  Publisher camera("in", {.device = gpu});
  camera.send(row(1).reshape({4}));
  camera.send(row(3), {.stamp_ns = 7, .frame_id = "eye"});
  EXPECT_FALSE(server.step(patiently));
  EXPECT_TRUE(server.step(patiently));

  ASSERT_EQ(rejections.size(), 1U);
  EXPECT_EQ(rejections[0].what, "message 0 of 'in'");
  EXPECT_TRUE(mentions(rejections[0].reason, {"float32 [n, 4]", "float32 [4]"}));
  const Message result = next(results);
  EXPECT_EQ(result.stamp_ns(), 7);
  EXPECT_EQ(result.frame_id(), "eye");
  EXPECT_EQ(result["y"].device(), gpu);
  EXPECT_EQ(last_of(result["y"]), 6);
  const ServerStats stats = server.stats();
  EXPECT_EQ(std::tie(stats.received, stats.published, stats.rejected, stats.bytes_copied),
            std::tuple(2U, 1U, 1U, 48U));
}

TEST_F(Serving, AServerTurnsAFrameIntoLabels) {
  Subscriber results("labels");
  Server server(Model(TEST_MODELS "colour.onnx", {.threads = 1}),
                {.inputs = {{"camera"}},
                 .output = "labels",
                 .preprocess = vision::PreprocessOptions{.format = vision::PixelFormat::bgr8},
                 .top_k = 2,
                 .softmax = false});
  const std::array<std::uint8_t, 3> pixel{30, 10, 20};
  Publisher("camera").send(TensorView(pixel.data(), {1, 1, 3}, dtypes::uint8));
  ASSERT_TRUE(server.step(patiently));
  const Message result = next(results);
  ASSERT_EQ(result["labels"].shape(), Dims{2});
  EXPECT_EQ(static_cast<const std::int64_t*>(result["labels"].data())[0], 2);
  EXPECT_NEAR(static_cast<const float*>(result["scores"].data())[1], 20, 1e-3);
}

TEST_F(Serving, ClosingFromAnotherThreadEndsTheLoop) {
  Server server(Model(TEST_MODELS "sum_and_difference.onnx"), {{{"a"}, {"b"}}, "out"});
  EXPECT_FALSE(server.step(1ms));
  std::thread serving([&] { server.run(); });
  server.close();
  serving.join();
  EXPECT_THROW(server.step(), ClosedError);
}

}  // namespace
}  // namespace tensorbus::testing
