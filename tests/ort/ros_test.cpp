#include "support/bus_fixture.hpp"

#ifndef HAS_ROSIDL
TEST(RosMessages, AreConverted) {
  GTEST_SKIP() << "needs rosidl: install the packages in .ci/packages.txt, and configure again";
}
#else

#include <tensor_msgs/msg/experimental_tensor.hpp>

#include "tensorbus/ort.hpp"

namespace tensorbus::testing {
namespace {

using namespace tensorbus::ort;
using RosTensor = tensor_msgs::msg::ExperimentalTensor;

template <class T>
concept Viewable = requires { from_input_tensor_msg(std::declval<T>()); };
static_assert(Viewable<const RosTensor&> && Viewable<RosTensor::ConstSharedPtr>);
static_assert(!Viewable<RosTensor>, "a view of a temporary would dangle");

RosTensor floats(const Dims& shape) {
  RosTensor message = *allocate_tensor_msg<RosTensor>(shape, ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT);
  auto* values = reinterpret_cast<float*>(message.data.data());
  for (std::size_t i = 0; i < message.data.size() / 4; ++i) values[i] = static_cast<float>(i);
  return message;
}

TEST(RosMessages, AllocatingFillsInEveryField) {
  const auto message = allocate_tensor_msg<RosTensor>({2, 3}, dtypes::bfloat16);
  EXPECT_EQ(std::tie(message->dtype_code, message->dtype_bits, message->dtype_lanes),
            std::tuple(4, 16, 1));
  EXPECT_EQ(Dims(message->shape), (Dims{2, 3}));
  EXPECT_EQ(Dims(message->strides), (Dims{3, 1}));
  EXPECT_EQ(message->data.size(), 12U);
}

TEST(RosMessages, ASessionReadsOneAndWritesAnotherInPlace) {
  const Ort::Env env;
  Ort::Session session(env, TEST_MODELS "double.onnx", Ort::SessionOptions());
  RosTensor x = floats({3, 4});
  x.shape = {2, 4};
  x.strides.clear();
  x.byte_offset = 16;
  RosTensor y = floats({2, 4});
  const OrtTensorView input = from_input_tensor_msg(x);
  EXPECT_EQ(input.value().GetTensorRawData(), x.data.data() + 16);

  Ort::IoBinding binding(session);
  binding.BindInput("x", input.value());
  binding.BindOutput("y", from_output_tensor_msg(y).value());
  session.Run(Ort::RunOptions(), binding);
  EXPECT_EQ(reinterpret_cast<const float*>(y.data.data())[7], 22);
}

TEST(RosMessages, AViewOfASharedPointerKeepsTheMessageAlive) {
  RosTensor::ConstSharedPtr message = std::make_shared<RosTensor>(floats({4}));
  const std::weak_ptr<const void> alive = message;
  {
    const OrtTensorView view = from_input_tensor_msg(message);
    EXPECT_TRUE(throws<ArgumentError>([&] { from_output_tensor_msg(message); }, {"read-only"}));
    message.reset();
    EXPECT_EQ(view.value().GetTensorData<float>()[3], 3);
  }
  EXPECT_TRUE(alive.expired());
}

TEST(RosMessages, AValueIsCopiedIntoANewOrAnOldMessage) {
  const RosTensor source = floats({2, 5});
  const OrtTensorView view = from_input_tensor_msg(source);
  EXPECT_EQ(*to_tensor_msg<RosTensor>(view.value()), source);
  RosTensor old = *allocate_tensor_msg<RosTensor>({1}, dtypes::uint8);
  old.byte_offset = 1;
  to_tensor_msg(old, view.value());
  EXPECT_EQ(old, source);
}

TEST(RosMessages, AMessageThatContradictsItselfIsRefusedWithTheCause) {
  const auto refused = [](const std::function<void(RosTensor&)>& spoil, std::string_view cause) {
    RosTensor message = floats({2, 4});
    spoil(message);
    return throws<Error>([&] { from_input_tensor_msg(message); }, {cause});
  };
  EXPECT_TRUE(refused([](auto& m) { m.shape[0] = 1, m.byte_offset = 2; }, "misaligned"));
  EXPECT_TRUE(refused([](auto& m) { m.shape[0] = 3; }, "needs 48 bytes"));
  EXPECT_TRUE(refused([](auto& m) { m.byte_offset = 4; }, "from the offset 4"));
  EXPECT_TRUE(refused([](auto& m) { m.byte_offset = -16; }, "its data has 32"));
  EXPECT_TRUE(refused([](auto& m) { m.shape[0] = 1LL << 62; }, "4611686018427387904"));
  EXPECT_TRUE(refused([](auto& m) { m.shape[0] = -2; }, "-2"));
  EXPECT_TRUE(refused([](auto& m) { m.shape.assign(65, 1); }, "64"));
  EXPECT_TRUE(refused([](auto& m) { m.strides = {1, 2}; }, "contiguous"));
  EXPECT_TRUE(refused([](auto& m) { m.strides = {1}; }, "strides [1]"));
  EXPECT_TRUE(refused([](auto& m) { m.dtype_code = 99; }, "code 99"));
  EXPECT_TRUE(refused([](auto& m) { m.dtype_lanes = 0; }, "0 lanes"));
  EXPECT_TRUE(refused([](auto& m) { m.shape[0] = 1, m.dtype_lanes = 2; }, "float32_x2"));
}

}  // namespace
}  // namespace tensorbus::testing

#endif
