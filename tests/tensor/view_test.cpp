#include <array>
#include <cstdlib>
#include <numeric>
#include <thread>
#include <vector>

#include "support/bus_fixture.hpp"
#include "tensorbus/layout.hpp"
#include "tensorbus/typed_view.hpp"

namespace tensorbus::testing {
namespace {

constexpr std::int64_t huge = std::int64_t{1} << 62;

class View : public ::testing::Test {
 protected:
  View() { std::iota(values_.begin(), values_.end(), 0); }

  std::array<std::int32_t, 24> values_{};
  TensorView view_{values_.data(), {2, 3, 4}, dtypes::int32};
};

TEST(DTypes, EveryValidOneIsReadBackFromItsName) {
  int valid = 0;
  for (int code = 0; code < 32; ++code) {
    for (int bits = 0; bits <= 128; ++bits) {
      for (const auto& [lanes, padded] : {std::pair{1, false}, {1, true}, {2, false}}) {
        const DType dtype{static_cast<DTypeCode>(code), static_cast<std::uint8_t>(bits),
                          static_cast<std::uint16_t>(lanes), padded};
        if (!dtype.is_valid()) continue;
        EXPECT_EQ(DType::from_name(dtype.name()), dtype);
        ++valid;
      }
    }
  }
  EXPECT_GT(valid, 60);
  for (const char* name : {"", "float", "int8_packed", "int8_x0", "int8_x70000", "Float32"}) {
    EXPECT_TRUE(throws<ArgumentError>([&] { DType::from_name(name); }, {"is no dtype"})) << name;
  }
}

TEST(Shapes, HoldUpTo64Axes) {
  Dims shape;
  for (std::int64_t axis = 0; axis < 64; ++axis) shape.push_back(axis);
  Dims other{1, 2};
  other = shape;
  EXPECT_EQ(Dims(other)[63], 63);
  other = Dims{5};
  EXPECT_EQ(other, Dims{5});
  EXPECT_TRUE(throws<ArgumentError>([&] { shape.push_back(1); }, {"at most 64"}));
  EXPECT_TRUE(throws<ArgumentError>([] { (void)Dims(std::vector<std::int64_t>(65)); }));
}

TEST_F(View, RefusesSizesThatOverflow) {
  const auto refuses = [&](const Dims& shape, const Dims& strides) {
    return throws<ArgumentError>(
        [&] { (void)TensorView(values_.data(), shape, strides, dtypes::int32); }, {"overflow"});
  };
  EXPECT_TRUE(refuses({huge, 4}, {0, 0}));
  EXPECT_TRUE(refuses({huge}, {0}));
  EXPECT_TRUE(refuses({0, huge, 4}, {1, 1, 1}));
  EXPECT_TRUE(refuses({3}, {huge}));
  EXPECT_TRUE(refuses({2, 2}, {huge / 4, -huge / 4}));
}

TEST_F(View, IgnoresTheStridesOfSingleAxesForContiguity) {
  EXPECT_TRUE(TensorView(values_.data(), {1, 7}, {1, 1}, dtypes::int32).is_contiguous());
  EXPECT_TRUE(view_.permute({2, 1, 0}).is_fortran_contiguous());
  EXPECT_FALSE(view_.permute({2, 1, 0}).is_contiguous());
}

TEST_F(View, OperationsPickTheRightElements) {
  const TypedView<const std::int32_t, 2> picked(view_.select(0, 1).slice(1, 3, -1, -2));
  EXPECT_EQ(picked.size(), 6);
  EXPECT_EQ(picked(0, 0), 15);
  EXPECT_EQ(picked[2][1], 21);
  EXPECT_EQ(view_.slice(2, 0, 4, 2).reshape({-1, 6}).strides(), (Dims{12, 2}));
  EXPECT_EQ(view_.reinterpret(dtypes::uint8).strides(), (Dims{48, 16, 1}));
  EXPECT_TRUE(view_.broadcast_to({5, 2, 3, 4}).readonly());
}

TEST_F(View, OperationsRefuseWhatWouldNeedACopyOrLiesOutside) {
  const TensorView turned = view_.permute({2, 1, 0});
  EXPECT_TRUE(throws<ArgumentError>([&] { turned.reshape({24}); }, {"without a copy"}));
  EXPECT_TRUE(throws<ArgumentError>([&] { turned.reinterpret(dtypes::uint8); }, {"contiguous"}));
  EXPECT_TRUE(throws<ArgumentError>([&] { view_.slice(3, 0, 1); }, {"no axis 3"}));
  EXPECT_TRUE(throws<ArgumentError>([&] { view_.slice(0, 0, 3); }, {"outside"}));
  EXPECT_TRUE(throws<ArgumentError>([&] { view_.slice(0, 2, 0, -1); }, {"outside"}));
  EXPECT_TRUE(throws<ArgumentError>([&] { view_.select(0, -1); }, {"outside"}));
  EXPECT_TRUE(throws<ArgumentError>([&] { view_.permute({0, 1, 1}); }, {"once"}));
  EXPECT_TRUE(throws<ArgumentError>([&] { view_.as_strided({5}, {6}); }, {"outside"}));
}

TEST_F(View, PackedElementsAreSlicedAtWholeBytes) {
  const TensorView nibbles(values_.data(), {7}, DType::from_name("int4_packed"));
  EXPECT_EQ(nibbles.nbytes(), 4U);
  EXPECT_EQ(nibbles.slice(0, 2, 6).data(), reinterpret_cast<char*>(values_.data()) + 1);
  EXPECT_TRUE(throws<ArgumentError>([&] { nibbles.slice(0, 1, 6); }, {"inside a byte"}));
}

TEST_F(View, ATypedViewChecksDTypeRankAlignmentAndAccess) {
  using Cube = TypedView<std::int32_t, 3>;
  static_assert(std::is_trivially_copyable_v<Cube>);
  const Cube cube(view_);
  cube(1, 2, 3) = -1;
  EXPECT_EQ(values_.back(), -1);
  const TypedView<const std::int32_t, 3> frozen = cube;
  EXPECT_EQ(frozen.stride(1), 4);
  EXPECT_EQ((TypedView<std::int32_t, 0>(view_.reshape({24}).select(0, 5))()), 5);

  const TensorView askew(reinterpret_cast<char*>(values_.data()) + 1, {1, 1, 1}, dtypes::int32);
  EXPECT_TRUE(throws<ArgumentError>([&] { (void)Cube(view_.reinterpret(dtypes::float32)); },
                                    {"expected int32 with 3 axes", "float32 [2, 3, 4]"}));
  EXPECT_TRUE(throws<ArgumentError>([&] { (void)Cube(view_.select(0, 0)); }, {"[3, 4]"}));
  EXPECT_TRUE(throws<ArgumentError>([&] { (void)Cube(askew); }, {"no multiple of 4"}));
  view_.make_readonly();
  EXPECT_TRUE(throws<ArgumentError>([&] { (void)Cube(view_); }, {"read-only"}));
}

TEST_F(View, ASliceOfATensorKeepsItsMemory) {
  auto owner = std::make_shared<int>();
  const std::weak_ptr<int> watched = owner;
  Tensor part = Tensor(view_, keep_alive(std::move(owner))).select(0, 1).permute({1, 0});
  EXPECT_FALSE(watched.expired());
  part = {};
  EXPECT_TRUE(watched.expired());
}

bool copies_a_large_frame(std::uint32_t seed) {
  std::vector<std::uint32_t> from(2 * mebibyte);
  std::vector<std::uint32_t> to(from.size());
  std::iota(from.begin(), from.end(), seed);
  const Dims shape{static_cast<std::int64_t>(from.size())};
  copy(TensorView(to.data(), shape, dtypes::uint32),
       TensorView(from.data(), shape, dtypes::uint32));
  return to == from;
}

TEST(CopyThreads, ServeSeveralCallersAtOnce) {
  setenv("TENSORBUS_COPY_THREADS", "3", 1);
  std::vector<std::jthread> callers;
  callers.reserve(3);
  for (std::uint32_t caller = 0; caller < 3; ++caller) {
    callers.emplace_back([caller] {
      for (int round = 0; round < 4; ++round) EXPECT_TRUE(copies_a_large_frame(caller + round));
    });
  }
  callers.clear();
  setenv("TENSORBUS_COPY_THREADS", "many", 1);
  EXPECT_TRUE(throws<ArgumentError>([] { copies_a_large_frame(0); }, {"COPY_THREADS", "'many'"}));
  unsetenv("TENSORBUS_COPY_THREADS");
}

}  // namespace
}  // namespace tensorbus::testing
