#include <array>
#include <cstring>
#include <numeric>

#include "support/kernels.hpp"
#include "tensorbus/ort.hpp"

namespace tensorbus::testing {
namespace {

using namespace tensorbus::ort;

/// Runs each test on the host and on a GPU.
class Conversions : public GpuTest, public ::testing::WithParamInterface<Device> {
 protected:
  void SetUp() override {
    if (!GetParam().is_cpu()) GpuTest::SetUp();
  }
};
INSTANTIATE_TEST_SUITE_P(, Conversions, ::testing::Values(Device::cpu(), gpu),
                         [](const auto& test) { return test.param.is_cpu() ? "cpu" : "cuda"; });

std::vector<std::uint8_t> bytes_of(const Tensor& tensor) {
  std::vector<std::uint8_t> bytes(tensor.nbytes());
  copy(TensorView(bytes.data(), tensor.shape(), tensor.dtype()), tensor);
  return bytes;
}

TEST_P(Conversions, EverySharedDtypeGoesToAValueAndBack) {
  const Stream stream = create_stream(GetParam());
  for (const auto& [element_type, dtype] : ort::detail::shared_types) {
    SCOPED_TRACE(dtype.name());
    if (element_type == 26 && Ort::GetVersionString() < "1.27") continue;
    const Tensor tensor = allocate_tensor_msg({3, 4}, dtype, stream);
    std::vector<std::uint8_t> bytes(tensor.nbytes());
    std::iota(bytes.begin(), bytes.end(), 0);
    copy(tensor, Tensor(TensorView(bytes.data(), tensor.shape(), dtype)), stream);

    const OrtTensorView view = from_input_tensor_msg(tensor, stream);
    const auto info = view.value().GetTensorTypeAndShapeInfo();
    EXPECT_EQ(info.GetElementType(), element_type);
    EXPECT_EQ(Dims(info.GetShape()), tensor.shape());
    EXPECT_EQ(view.value().GetTensorRawData(), tensor.data());

    const Tensor copied = to_tensor_msg(view.value(), stream);
    EXPECT_NE(copied.data(), tensor.data());
    EXPECT_EQ(copied.device(), GetParam());
    EXPECT_EQ(copied.dtype(), dtype);
    EXPECT_EQ(bytes_of(copied), bytes);
  }
}

TEST_P(Conversions, ScalarsAndEmptyTensorsKeepTheirShapes) {
  for (const Dims& shape : {Dims{}, Dims{0}, Dims{2, 0, 3}}) {
    const Tensor tensor =
        allocate_tensor_msg(shape, ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, GetParam());
    EXPECT_EQ(to_tensor_msg(from_output_tensor_msg(tensor).value()).shape(), shape);
  }
}

TEST_P(Conversions, APublishedTensorIsSentWithoutACopyAndCannotBeWritten) {
  Subscriber subscriber("t");
  Publisher publisher("t", {.device = GetParam()});
  const Tensor tensor = allocate_tensor_msg({4}, dtypes::float32, GetParam());
  publisher.send(tensor);
  const Tensor received = next(subscriber).tensor();
  EXPECT_EQ(from_input_tensor_msg(received).value().GetTensorRawData(), tensor.data());
  EXPECT_TRUE(throws<ArgumentError>([&] { from_output_tensor_msg(received); }, {"read-only"}));
  EXPECT_TRUE(throws<ArgumentError>([&] { from_output_tensor_msg(tensor); }, {"read-only"}));
}

TEST_P(Conversions, WhatWouldNeedACopyIsAnError) {
  const Tensor tensor = allocate_tensor_msg({4, 4}, dtypes::float32, GetParam());
  const auto refused = [](const Tensor& bad, std::string_view cause) {
    return throws<ExchangeError>([&] { from_input_tensor_msg(bad); }, {cause});
  };
  EXPECT_TRUE(refused(tensor.permute({1, 0}), "strides [1, 4]"));
  EXPECT_TRUE(refused(tensor.reinterpret(dtypes::complex64), "complex64"));
  const auto* shifted = static_cast<const char*>(tensor.data()) + 2;
  EXPECT_TRUE(refused(Tensor(TensorView(shifted, {2}, dtypes::float32, GetParam())), "misaligned"));
}

TEST(ConversionsOnHost, AValueAndABindingKeepTheMemoryAlive) {
  const Ort::Env env;
  Ort::SessionOptions options;
  configure_session_options(options, "cpu");
  Ort::Session session(env, TEST_MODELS "double.onnx", options);
  for (const std::int64_t rows : {0, 1}) {
    auto memory = std::make_shared<std::array<float, 4>>(std::array<float, 4>{1, 2, 3, 4});
    const std::weak_ptr<void> alive = memory;
    const TensorView view(rows > 0 ? memory->data() : nullptr, {rows, 4}, dtypes::float32);
    Ort::Value value =
        std::move(from_input_tensor_msg(Tensor(view, keep_alive(std::move(memory)))).value());
    Ort::IoBinding binding(session);
    binding.BindInput("x", value);
    value = Ort::Value(nullptr);
    EXPECT_FALSE(alive.expired());

    const Tensor y = allocate_tensor_msg({rows, 4}, dtypes::float32, "cpu");
    binding.BindOutput("y", from_output_tensor_msg(y).value());
    session.Run(Ort::RunOptions(), binding);
    EXPECT_TRUE(rows == 0 || static_cast<const float*>(y.data())[3] == 8);
    binding.ClearBoundInputs();
    EXPECT_TRUE(alive.expired());
  }
}

TEST(ConversionsOnHost, AValueThatIsNoTensorOfNumbersIsRefused) {
  const std::int64_t one = 1;
  const Ort::Value words = Ort::Value::CreateTensor(Ort::AllocatorWithDefaultOptions(), &one, 1,
                                                    ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING);
  EXPECT_TRUE(throws<ExchangeError>([&] { to_tensor_msg(words); }, {"no numbers"}));
  EXPECT_TRUE(throws<ArgumentError>([] { to_tensor_msg(Ort::Value(nullptr)); }, {"no tensor"}));
  EXPECT_TRUE(throws<ArgumentError>(
      [] { allocate_tensor_msg({1LL << 62}, dtypes::float32, "cpu"); }, {"4611686018427387904"}));
}

using ConversionsOnGpu = GpuTest;

TEST_F(ConversionsOnGpu, ATensorOnAnotherDeviceThanTheStreamIsAnError) {
  const auto refused = [](Device tensor, Device stream) {
    return throws<ArgumentError>(
        [&] { from_input_tensor_msg(allocate({1}, dtypes::uint8, tensor), create_stream(stream)); },
        {"cpu", "cuda:0"});
  };
  EXPECT_TRUE(refused(Device::cpu(), gpu));
  EXPECT_TRUE(refused(gpu, Device::cpu()));
}

TEST_F(ConversionsOnGpu, AReadViewWaitsForTheWriteViewsStream) {
  const Stream writer = create_stream(gpu), reader = create_stream(gpu);
  const Tensor frame = allocate_tensor_msg({256}, dtypes::uint32, gpu);
  const Tensor seen = allocate_tensor_msg({256}, dtypes::uint32, reader);
  launch_fill(frame, 1, writer);
  writer.synchronize();

  from_output_tensor_msg(frame, writer);
  launch_fill(frame, 2, writer, 100ms);
  from_input_tensor_msg(frame, reader);
  launch_copy(seen, frame, reader);
  EXPECT_TRUE(is_frame(seen, 2, reader));
}

TEST_F(ConversionsOnGpu, AMessageIsPublishedAfterTheWriteViewsStream) {
  const Stream writer = create_stream(gpu), reader = create_stream(gpu);
  Subscriber subscriber("t");
  Publisher publisher("t", {.device = gpu});
  Loan loan = publisher.loan({256}, dtypes::uint32);
  from_output_tensor_msg(loan.tensor(), writer);
  launch_fill(loan.tensor(), 3, writer, 100ms);
  loan.publish();
  EXPECT_TRUE(is_frame(next(subscriber, reader).tensor(), 3, reader));
}

TEST_F(ConversionsOnGpu, BackEndsAreChosenByPriorityOrByVariable) {
  unsetenv("TENSORBUS_BACKEND");
  unsetenv("ROSIDL_TENSOR_BACKEND");
  EXPECT_EQ(available_backends(), (std::vector<std::string>{"cuda", "cpu"}));
  EXPECT_EQ(allocate_tensor_msg({1}, dtypes::uint8).device(), gpu);
  setenv("ROSIDL_TENSOR_BACKEND", "cpu", 1);
  EXPECT_FALSE(create_stream());
  EXPECT_EQ(create_stream("cuda").device(), gpu);
  setenv("TENSORBUS_BACKEND", "cuda", 1);
  EXPECT_EQ(default_backend(), "cuda");
  setenv("TENSORBUS_BACKEND", "rocm", 1);
  EXPECT_TRUE(throws<Error>([] { default_backend(); }, {"TENSORBUS_BACKEND", "rocm"}));
  EXPECT_TRUE(throws<Error>([] { create_stream("cuda:63"); }, {"cuda:63"}));
  unsetenv("TENSORBUS_BACKEND");
  unsetenv("ROSIDL_TENSOR_BACKEND");
}

}  // namespace
}  // namespace tensorbus::testing
