#include "memory/pool.hpp"

#include <map>
#include <random>

#include "support/kernels.hpp"

namespace tensorbus::testing {
namespace {

using detail::Pool;
using detail::Slot;

class Pools : public GpuTest, public ::testing::WithParamInterface<Device> {};

TEST_P(Pools, SlotsOfRandomSizesAreAlignedApartAndWithinTheLimit) {
  constexpr std::size_t limit = 96 * mebibyte;
  const auto pool = make_ref<Pool>(GetParam(), limit);
  std::mt19937 random(7);
  std::map<const std::byte*, std::pair<std::size_t, Ref<Slot>>> held;
  std::size_t refusals = 0;
  for (int step = 0; step < 5000; ++step) {
    const std::size_t bytes = random() % (std::size_t{1} << random() % 26);
    const Ref<Slot> slot = pool->try_acquire(bytes);
    ASSERT_LE(pool->reserved_bytes(), limit);
    refusals += !slot;
    if (!slot || held.size() > 40) held.erase(std::next(held.begin(), std::ssize(held) / 2));
    if (!slot) continue;
    const std::byte* data = slot->data();
    ASSERT_EQ(reinterpret_cast<std::uintptr_t>(data) % alignment, 0U);
    ASSERT_LE(data + bytes, slot->segment()->data() + slot->segment()->size());
    const auto [placed, is_new] = held.try_emplace(data, bytes, slot);
    ASSERT_TRUE(is_new);
    if (const auto after = std::next(placed); after != held.end()) {
      ASSERT_LE(data + bytes, after->first);
    }
    if (placed != held.begin()) {
      ASSERT_LE(std::prev(placed)->first + std::prev(placed)->second.first, data);
    }
  }
  EXPECT_GT(refusals, 0U);
  held.clear();
  EXPECT_TRUE(pool->try_acquire(limit));
}

TEST_P(Pools, TheSlotFreedLastIsReusedFirst) {
  const auto pool = make_ref<Pool>(GetParam(), 8 * mebibyte);
  Ref<Slot> first = pool->try_acquire(1000);
  Ref<Slot> second = pool->try_acquire(1000);
  const std::byte* expected = first->data();
  second = {};
  first = {};
  EXPECT_EQ(pool->try_acquire(900)->data(), expected);
}

TEST_P(Pools, ASlotOutlivesItsPoolsOwnerAndThenTakesTheMemoryWithIt) {
  Ref<Slot> slot = make_ref<Pool>(GetParam(), 8 * mebibyte)->try_acquire(1);
  EXPECT_EQ(footprint().mappings, 1U);
  slot = {};
  EXPECT_TRUE(eventually([] { return footprint().mappings == 0; }));
}

TEST_P(Pools, AllocatedMemoryIsNotReusedBeforeItsStreamHasFinished) {
  const Stream stream = Stream::create(gpu);
  const void* in_use = nullptr;
  {
    const Tensor tensor = allocate({16}, dtypes::uint32, GetParam(), stream);
    launch_fill(tensor, 1, stream, 300ms);
    in_use = tensor.data();
  }
  EXPECT_NE(allocate({16}, dtypes::uint32, GetParam()).data(), in_use);
  EXPECT_TRUE(
      eventually([&] { return allocate({16}, dtypes::uint32, GetParam()).data() == in_use; }));
  EXPECT_FALSE(is_busy(stream));
}

TEST_P(Pools, MoreThanTheDeviceHasIsRefusedWithBothSizes) {
  EXPECT_TRUE(throws<LimitError>([&] { allocate({1 << 25, 1 << 25}, dtypes::uint8, GetParam()); },
                                 {"1.0 PiB", GetParam().name(), "GiB"}));
}

INSTANTIATE_TEST_SUITE_P(EachBackEnd, Pools, ::testing::Values(Device::cpu(), gpu));

}  // namespace
}  // namespace tensorbus::testing
