#include <algorithm>
#include <cstring>
#include <numeric>
#include <random>
#include <vector>

#include "support/kernels.hpp"
#include "tensorbus/layout.hpp"

namespace tensorbus::testing {
namespace {

using Bytes = std::vector<unsigned char>;

/// Where a tensor lies in a buffer, in elements.
struct Place {
  Dims strides;
  std::int64_t offset = 0;
};

class Copy : public GpuTest {
 protected:
  std::int64_t below(std::int64_t limit) { return static_cast<std::int64_t>(random_() % limit); }

  /// The axes in any order, some with gaps or reversed. `repeats` allows strides of 0.
  Place random_place(const Dims& shape, bool repeats) {
    std::vector<std::size_t> order(shape.size());
    std::iota(order.rbegin(), order.rend(), 0);
    if (below(2)) std::shuffle(order.begin(), order.end(), random_);
    Place place{shape, below(2) * below(5)};
    std::int64_t stride = 1;
    for (const std::size_t axis : order) {
      if (below(6) == 0) stride += 1 + below(stride);
      const bool reversed = below(6) == 0;
      place.strides[axis] = repeats && below(10) == 0 ? 0 : reversed ? -stride : stride;
      if (reversed) place.offset += (shape[axis] - 1) * stride;
      stride *= shape[axis];
    }
    return place;
  }

  /// Compares whole buffers with a copy made element by element, so a stray write shows too.
  void check(const Dims& shape, DType dtype, const Place& to, const Place& from, Device to_device,
             Device from_device, bool in_one_buffer = false) {
    const auto item = static_cast<std::int64_t>(dtype.itemsize());
    const auto reach = [&](const Place& place) {
      return place.offset * item + byte_range(shape, place.strides, dtype).end;
    };
    const std::int64_t size = std::max(reach(to), reach(from)) + item;
    Bytes source(size);
    for (unsigned char& byte : source) byte = static_cast<unsigned char>(random_());
    Bytes expected = in_one_buffer ? source : Bytes(size, 0xAB);
    const auto on_host = [&](Bytes& bytes) {
      return TensorView(bytes.data(), {size}, dtypes::uint8);
    };
    const auto placed = [&](Bytes& bytes, Device device) {
      const Tensor buffer = allocate({size}, dtypes::uint8, device);
      copy(buffer, Tensor(on_host(bytes)));
      Stream().on(device).synchronize();
      return buffer;
    };
    const Tensor written = placed(expected, to_device);
    const Tensor read = in_one_buffer ? written : placed(source, from_device);
    copy(written.reinterpret(dtype).as_strided(shape, to.strides, to.offset),
         read.reinterpret(dtype).as_strided(shape, from.strides, from.offset));

    for (std::int64_t number = element_count(shape); number-- > 0;) {
      std::int64_t out = to.offset;
      std::int64_t in = from.offset;
      for (std::int64_t rest = number, axis = 0; rest > 0; rest /= shape[axis++]) {
        out += rest % shape[axis] * to.strides[axis];
        in += rest % shape[axis] * from.strides[axis];
      }
      std::memcpy(&expected[out * item], &source[in * item], item);
    }
    Bytes got(size);
    copy(Tensor(on_host(got)), written);
    ASSERT_TRUE(got == expected) << dtype << ' ' << shape << " from " << from.strides << " + "
                                 << from.offset << " on " << from_device << " to " << to.strides
                                 << " + " << to.offset << " on " << to_device;
  }

  std::mt19937 random_{20};
  std::vector<DType> dtypes_{dtypes::uint8, dtypes::float16, dtypes::float32, dtypes::int64,
                             dtypes::complex128};
};

TEST_F(Copy, RandomLayoutsArriveBetweenAnyDevices) {
  const std::vector<Device> devices{Device::cpu(), gpu, gpu,
                                    backends().back().devices.back().device};
  for (int round = 0; round < 500 && !HasFailure(); ++round) {
    Dims shape;
    const std::int64_t rank = below(9);
    for (std::int64_t axis = 0; axis < rank; ++axis) shape.push_back(1 + below(rank < 3 ? 70 : 4));
    const Device to = devices[below(4)];
    const bool overlapping = below(5) == 0;
    check(shape, dtypes_[below(5)], random_place(shape, false), random_place(shape, true), to,
          overlapping ? to : devices[below(4)], overlapping);
  }
}

TEST_F(Copy, FramesTurnBetweenPixelsAndPlanes) {
  for (const Device device : {Device::cpu(), gpu}) {
    for (const DType dtype : {dtypes::uint8, dtypes::float16, dtypes::float32, dtypes::int64}) {
      for (const std::int64_t c : {2, 3, 4, 5, 33}) {
        for (const std::int64_t w : {48, 37}) {
          const Dims shape{2, 5, w, c};
          const Place pixels{contiguous_strides(shape)};
          const Place planes{{5 * w * c, w, 1, 5 * w}};
          const Place padded{{5 * 64 * c, 64 * c, c, 1}};
          const Place bgr{{5 * w * c, w * c, c, -1}, c - 1};
          for (const auto& [to, from] : {std::pair{planes, pixels},
                                         {pixels, planes},
                                         {planes, padded},
                                         {padded, planes},
                                         {planes, bgr},
                                         {pixels, bgr}}) {
            check(shape, dtype, to, from, device, device);
          }
        }
      }
    }
  }
}

TEST_F(Copy, LargeFramesArriveWhole) {
  for (const Device device : {Device::cpu(), gpu}) {
    check({540, 960, 3}, dtypes::uint8, {{960, 1, 540 * 960}}, {{2880, 3, 1}}, device, device);
    check({600, 701}, dtypes::float32, {{701, 1}}, {{1, 600}}, device, device);
    check({3, 200001}, dtypes::float32, {{200001, 1}}, {{200007, 1}}, device, device);
  }
}

TEST_F(Copy, ForeignMemoryIsKeptUntilTheStreamHasReadIt) {
  const Stream stream = Stream::create(gpu);
  const Tensor frame = allocate({64}, dtypes::uint32, gpu);
  const Tensor destination = allocate({64}, dtypes::uint32, gpu);
  auto owner = std::make_shared<int>();
  const std::weak_ptr<int> watched = owner;
  launch_fill(frame, 1, stream, 100ms);
  copy(destination, Tensor(frame, keep_alive(std::move(owner))), stream);
  EXPECT_TRUE(!watched.expired() || !is_busy(stream));
  EXPECT_TRUE(is_frame(destination, 1, stream));
  EXPECT_TRUE(eventually([&] { return watched.expired(); }));
}

TEST_F(Copy, WhatCannotBeCopiedIsRefused) {
  const Tensor row = allocate({4}, dtypes::uint8, gpu);
  const Tensor nibbles = row.reinterpret(DType::from_name("uint4_packed"));
  EXPECT_TRUE(throws<ArgumentError>([&] { copy(row, row.reshape({2, 2})); }, {"[2, 2]", "[4]"}));
  EXPECT_TRUE(throws<ArgumentError>([&] { copy(row, row.reinterpret(dtypes::int8)); }, {"int8"}));
  EXPECT_TRUE(throws<ArgumentError>([&] { copy(row.as_strided({4}, {0}), row); }, {"share"}));
  EXPECT_TRUE(throws<ArgumentError>(
      [&] { copy(nibbles.slice(0, 0, 4), nibbles.slice(0, 0, 8, 2)); }, {"packed"}));
}

}  // namespace
}  // namespace tensorbus::testing
