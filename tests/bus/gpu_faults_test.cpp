// What only a simulated GPU can show at will: faults, a second device, counts of driver objects.

#include <fstream>

#include "support/kernels.hpp"
#include "support/simulated_gpu.hpp"

namespace tensorbus::testing {
namespace {

using SimulatedGpu = GpuTest;

TEST_F(SimulatedGpu, AFrameWhoseKernelFailedIsDroppedAndReported) {
  Child writer([](const Line& test) {
    Publisher publisher("t", {.device = gpu});
    ASSERT_TRUE(publisher.wait_for_subscribers(1, patiently));
    Loan loan = publisher.loan({4}, dtypes::uint32);
    launch_fill(loan.tensor(), 1, {}, patiently);
    loan.publish();
    SIMULATED_GPU(fault)();
    test.hear();
    EXPECT_TRUE(throws<Error>([&] { publisher.loan({4}, dtypes::uint32); }, {"lost", "fault"}));
  });
  Subscriber subscriber("t");
  EXPECT_TRUE(eventually([&] { return subscriber.dropped() == 1; }));
  EXPECT_FALSE(subscriber.receive(0s));
  writer.say();
  EXPECT_TRUE(writer.finish());
}

TEST_F(SimulatedGpu, AMessageCrossesToAnotherGpuAsOneCountedCopy) {
  const Device second = Device::cuda(1);
  Subscriber subscriber("t", {.device = second});
  Publisher publisher("t", {.device = gpu});
  send_frame(publisher, 5, mebibyte);
  EXPECT_TRUE(
      throws<ArgumentError>([&] { next(subscriber, Stream::create(gpu)); }, {"cuda:0", "cuda:1"}));
  const Tensor tensor = next(subscriber).tensor();
  EXPECT_EQ(tensor.device(), second);
  EXPECT_TRUE(is_frame(tensor, 5));
  EXPECT_EQ(subscriber.stats().copies, 1U);
}

TEST_F(SimulatedGpu, SegmentsArePinnedOnceAndEventsAreRecycled) {
  const Stream stream = Stream::create(gpu);
  Subscriber subscriber("t", {.device = gpu});
  Publisher publisher("t");
  for (std::uint32_t i = 0; i < 2000; ++i) {
    send_frame(publisher, i);
    ASSERT_TRUE(is_frame(next(subscriber, stream).tensor(), i, stream));
  }
  EXPECT_LE(SIMULATED_GPU(pins)(), 4);
  EXPECT_LE(SIMULATED_GPU(events_created)(), 600);
}

TEST_F(SimulatedGpu, APluginThatFailsToLoadIsNamedWithTheReason) {
  const auto is_refused = [&](std::initializer_list<std::string_view> words) {
    return Child([&](const Line&) {
             setenv("TENSORBUS_PLUGIN_DIR", folder_.c_str(), 1);
             EXPECT_TRUE(throws<Error>([] { Publisher("t", {.device = gpu}); }, words));
             EXPECT_FALSE(backends().at(1).problem.empty());
           })
        .finish();
  };
  EXPECT_TRUE(is_refused({"cuda:0", "not installed", folder_}));
  std::ofstream(folder_ + "/libtensorbus_cuda.so") << std::string(4096, 'x');
  EXPECT_TRUE(is_refused({"cuda:0", "failed to load", "invalid ELF header"}));
}

}  // namespace
}  // namespace tensorbus::testing
