// Messages on a GPU. The same tests run on a simulated one and on a real one.

#include <csignal>
#include <thread>

#include "bus/chaos.hpp"
#include "support/kernels.hpp"

namespace tensorbus::testing {
namespace {

using Streams = GpuTest;
constexpr SubscriberOptions lossless{.delivery = Delivery::lossless};
constexpr std::int64_t words = 65536;
constexpr std::uint32_t frames = 12;
constexpr auto slowly = 20ms;

/// Naming another stream than the one that does the work takes the ordering out.
enum class Ordering : std::uint8_t { kept, taken_out };

void write_frames(std::chrono::microseconds delay, Ordering ordering) {
  const Stream stream = Stream::create(gpu);
  const Stream named = ordering == Ordering::kept ? stream : Stream::create(gpu);
  Publisher publisher("t", {.device = gpu});
  ASSERT_TRUE(publisher.wait_for_subscribers(1, patiently));
  for (std::uint32_t i = 0; i < frames; ++i) {
    Loan loan = publisher.loan({words}, dtypes::uint32, {.stream = named});
    launch_fill(loan.tensor(), i, stream, delay);
    loan.publish();
  }
  stream.synchronize();
}

// Each message is dropped at once, while the kernel that reads it is only queued.
int count_wrong_frames(std::chrono::microseconds delay, Ordering ordering) {
  const Stream stream = Stream::create(gpu);
  const Stream named = ordering == Ordering::kept ? stream : Stream::create(gpu);
  std::vector<Tensor> seen;
  seen.reserve(frames);
  for (std::uint32_t i = 0; i < frames; ++i) seen.push_back(allocate({words}, dtypes::uint32, gpu));
  launch_fill(seen[0], 99, stream);  // The first launch loads the kernel, and may wait.
  stream.synchronize();
  Subscriber subscriber("t", {.depth = 1, .delivery = Delivery::lossless});
  std::optional<Message> last;  // Keeps the memory mapped when the ordering is out.
  for (std::uint32_t i = 0; i < frames; ++i) {
    last = next(subscriber, named);
    launch_copy(seen[i], last->tensor(), stream, delay);
  }
  int wrong = 0;
  for (std::uint32_t i = 0; i < frames; ++i) wrong += !is_frame(seen[i], i, stream);
  return wrong;
}

TEST_F(Streams, ASlowWriterAndASlowReaderNeverGiveAWrongFrame) {
  Child slow_writer([](const Line&) { write_frames(slowly, Ordering::kept); });
  Child fast_writer([](const Line& test) {
    test.hear();
    write_frames({}, Ordering::kept);
  });
  EXPECT_EQ(count_wrong_frames({}, Ordering::kept), 0);
  EXPECT_TRUE(slow_writer.finish());
  fast_writer.say();
  EXPECT_EQ(count_wrong_frames(slowly, Ordering::kept), 0);
  EXPECT_TRUE(fast_writer.finish());
}

TEST_F(Streams, NorDoTheyInOneProcess) {
  for (const bool writer_is_slow : {true, false}) {
    const std::jthread writer([&] { write_frames(slowly * writer_is_slow, Ordering::kept); });
    EXPECT_EQ(count_wrong_frames(slowly * !writer_is_slow, Ordering::kept), 0);
  }
}

TEST_F(Streams, WithoutTheWritersOrderingFramesAreStale) {
  Child writer([](const Line&) { write_frames(slowly * 5, Ordering::taken_out); });
  EXPECT_GT(count_wrong_frames({}, Ordering::kept), 0);
}

TEST_F(Streams, WithoutTheReadersOrderingFramesAreOverwritten) {
  Child writer([](const Line&) { write_frames({}, Ordering::kept); });
  EXPECT_GT(count_wrong_frames(slowly * 5, Ordering::taken_out), 0);
}

TEST_F(Streams, InOneProcessNeitherSideWaitsForTheGpu) {
  const Stream writing = Stream::create(gpu);
  const Stream reading = Stream::create(gpu);
  Subscriber subscriber("t");
  Publisher publisher("t", {.device = gpu});
  Loan loan = publisher.loan({words}, dtypes::uint32, {.stream = writing});
  launch_fill(loan.tensor(), 1, writing, 500ms);
  loan.publish();
  const auto message = subscriber.receive(0s, reading);
  EXPECT_TRUE(is_busy(writing));
  ASSERT_TRUE(message);
  EXPECT_EQ(message->tensor().data(), loan.tensor().data());
  EXPECT_TRUE(is_frame(message->tensor(), 1, reading));
}

TEST_F(Streams, WithNoStreamNamedTheDefaultOneIsMeant) {
  Subscriber on_host("t", {.device = Device::cpu()});
  Publisher publisher("t", {.device = gpu});
  Loan loan = publisher.loan({words}, dtypes::uint32);
  launch_fill(loan.tensor(), 1, {}, slowly);
  loan.publish();
  EXPECT_TRUE(is_frame(next(on_host).tensor(), 1));
}

TEST_F(Streams, WhatWasPublishedBeforeAnExitIsDeliveredAndStaysValid) {
  Child reader([](const Line& test) {
    Subscriber subscriber("t");
    test.say();
    test.hear();
    const Message message = next(subscriber);
    EXPECT_EQ(message.tensor().device(), gpu);
    EXPECT_TRUE(is_frame(message.tensor(), 6));
    EXPECT_EQ(subscriber.stats().bytes_copied, 0U);
  });
  reader.hear();
  Child writer([](const Line&) {
    Publisher publisher("t", {.device = gpu});
    Loan loan = publisher.loan({words}, dtypes::uint32);
    launch_fill(loan.tensor(), 6, {}, 200ms);
    loan.publish();
    std::exit(0);  // No destructor of the publisher runs.
  });
  EXPECT_TRUE(writer.finish());
  reader.say();
  EXPECT_TRUE(reader.finish());
}

TEST_F(Streams, AWriterKilledInMidKernelGivesADropAndNoFrame) {
  Child writer([](const Line&) {
    Publisher publisher("t", {.device = gpu});
    ASSERT_TRUE(publisher.wait_for_subscribers(1, patiently));
    Loan loan = publisher.loan({words}, dtypes::uint32);
    launch_fill(loan.tensor(), 1, {}, 1s);
    loan.publish();
    raise(SIGKILL);
  });
  Subscriber subscriber("t");
  writer.wait();
  EXPECT_TRUE(eventually([&] { return subscriber.dropped() == 1; }));
  EXPECT_FALSE(subscriber.receive(0s));
}

TEST_F(Streams, AProcessWithoutAGpuReadsCopiesOrIsToldHowTo) {
  Child reader([](const Line& test) {
    setenv("CUDA_VISIBLE_DEVICES", "", 1);
    setenv("SIMULATED_GPUS", "0", 1);
    test.hear();
    Subscriber on_host("t", {.delivery = Delivery::lossless, .device = Device::cpu()});
    Subscriber in_place("t");
    test.say();
    for (std::uint32_t i = 0; i < frames; ++i) EXPECT_TRUE(is_frame(next(on_host).tensor(), i));
    EXPECT_EQ(on_host.stats().copies, frames);
    EXPECT_EQ(on_host.stats().bytes_copied, frames * words * 4);
    EXPECT_TRUE(throws<Error>([&] { next(in_place); }, {"'t'", "cannot use", "device cpu"}));
    EXPECT_GT(in_place.dropped(), 0U);
  });
  Publisher publisher("t", {.device = gpu, .keep_last = true});
  for (std::uint32_t i = 0; i < frames; ++i) {
    Loan loan = publisher.loan({words}, dtypes::uint32);
    launch_fill(loan.tensor(), i, {}, 1ms);
    loan.publish();
    if (i > 0) continue;
    reader.say();
    reader.hear();
  }
  EXPECT_TRUE(reader.finish());
}

TEST_F(Streams, AHostMessageIsUploadedOnceAndHeldUntilThen) {
  Child writer([](const Line&) {
    Publisher publisher("t");
    ASSERT_TRUE(publisher.wait_for_subscribers(1, patiently));
    for (std::uint32_t i = 0; i < frames; ++i) send_frame(publisher, i, words * 4);
  });
  const Stream stream = Stream::create(gpu);
  const Tensor scratch = allocate({1}, dtypes::uint32, gpu);
  Subscriber subscriber("t", {.depth = 1, .delivery = Delivery::lossless, .device = gpu});
  std::vector<Message> uploaded;
  for (std::uint32_t i = 0; i < frames; ++i) {
    launch_fill(scratch, 0, stream, slowly);  // Holds the upload back while the writer goes on.
    uploaded.push_back(next(subscriber, stream));
  }
  for (std::uint32_t i = 0; i < frames; ++i) {
    EXPECT_EQ(uploaded[i].tensor().device(), gpu);
    EXPECT_TRUE(uploaded[i].tensor().readonly());
    EXPECT_TRUE(is_frame(uploaded[i].tensor(), i, stream));
  }
  EXPECT_EQ(subscriber.stats().bytes_copied, frames * words * 4);
}

TEST_F(Streams, SendTakesAnyLayoutFromEitherDeviceAndFreesTheSourceAtOnce) {
  const Stream stream = Stream::create(gpu);
  for (const Device topic_device : {Device::cpu(), gpu}) {
    Subscriber subscriber("t", lossless);
    Publisher publisher("t", {.device = topic_device});
    const Tensor wide = allocate({words, 2}, dtypes::uint32, gpu, stream);
    const Tensor frame = allocate({words}, dtypes::uint32, gpu, stream);
    launch_fill(frame, 3, stream, slowly);
    auto* second_column = static_cast<std::uint32_t*>(wide.mutable_data()) + 1;
    const Tensor column(TensorView(second_column, {words}, {2}, dtypes::uint32, gpu),
                        wide.storage());
    copy(column, frame, stream);
    publisher.send(column, {.stream = stream});

    std::vector<std::uint32_t> pageable(words);
    const Tensor on_host(TensorView(pageable.data(), {words}, dtypes::uint32));
    fill_frame(on_host, 4);
    publisher.send(on_host, {.stream = stream});
    fill_frame(on_host, 5);

    EXPECT_TRUE(is_frame(next(subscriber).tensor(), 3));
    EXPECT_TRUE(is_frame(next(subscriber).tensor(), 4));
    EXPECT_EQ(publisher.stats().bytes_copied, 2U * words * 4);
  }
}

TEST_F(Streams, OneTensorSentOnTwoTopicsIsOrderedOnBoth) {
  const Stream stream = Stream::create(gpu);
  const Stream reading = Stream::create(gpu);
  Subscriber subscriber("second");
  Publisher first("first", {.device = gpu});
  Publisher second("second", {.device = gpu});
  const Tensor tensor = allocate({words}, dtypes::uint32, gpu, stream);
  launch_fill(tensor, 2, stream, slowly);
  first.send(tensor);
  second.send(tensor);
  EXPECT_TRUE(is_frame(next(subscriber, reading).tensor(), 2, reading));
  EXPECT_EQ(second.stats().bytes_copied, 0U);
}

TEST_F(Streams, ACaptureSurvivesTheBusAroundIt) {
  const Stream captured = Stream::create(gpu);
  const Stream other = Stream::create(gpu);
  Subscriber subscriber("t");
  Publisher publisher("t", {.device = gpu});
  send_frame(publisher, 0, 256, {.stream = other});
  std::optional held = next(subscriber, captured);
  Loan refused = publisher.loan({1}, dtypes::uint32, {.stream = captured});
  launch_fill(refused.tensor(), 1, captured);
  captured.synchronize();

  begin_capture(captured);
  held.reset();
  EXPECT_TRUE(throws<Error>([&] { refused.publish(); }, {"captured"}));
  Loan grown = publisher.loan({4 * mebibyte}, dtypes::uint32, {.stream = other});
  launch_fill(grown.tensor(), 1, other, slowly);
  grown.publish();
  std::this_thread::sleep_for(2 * slowly);
  EXPECT_EQ(subscriber.stats().held, 1U);
  EXPECT_TRUE(end_capture(captured));
  EXPECT_TRUE(eventually([&] { return subscriber.stats().held == 0; }));
}

TEST_F(Streams, CloseEndsAWaitForMessagesThatTheGpuStillUses) {
  const Stream stream = Stream::create(gpu);
  const Tensor scratch = allocate({1}, dtypes::uint32, gpu);
  Subscriber subscriber("t", {.max_held = 1});
  Publisher publisher("t");
  for (std::uint32_t i = 0; i < 2; ++i) send_frame(publisher, i);
  launch_fill(scratch, 0, stream, 1s);
  next(subscriber, stream);
  const std::jthread closer([&] {
    std::this_thread::sleep_for(slowly);
    subscriber.close();
  });
  EXPECT_TRUE(throws<ClosedError>([&] { next(subscriber); }));
  EXPECT_TRUE(is_busy(stream));
  stream.synchronize();
}

TEST_F(Streams, GivingMemoryBackDoesNotWaitForOtherWork) {
  const Stream busy = Stream::create(gpu);
  const Tensor scratch = allocate({1}, dtypes::uint32, gpu);
  Publisher publisher("t", {.device = gpu});
  publisher.loan({words}, dtypes::uint32, {.stream = Stream::create(gpu)});
  launch_fill(scratch, 0, busy, 1s);
  publisher.close();
  EXPECT_EQ(publisher.stats().pool_bytes, 0U);
  EXPECT_TRUE(is_busy(busy));
  busy.synchronize();
}

TEST_F(Streams, ManyMessagesLeaveEventsAndMemoryFlat) {
  const char* wanted = std::getenv("TENSORBUS_SOAK_MESSAGES");
  const long count = wanted ? std::stol(wanted) : 30'000;
  const Stream writing = Stream::create(gpu);
  const Stream reading = Stream::create(gpu);
  Subscriber subscriber("t", lossless);
  Publisher publisher("t", {.device = gpu});
  Footprint warm;
  for (long i = 0; i < count; ++i) {
    Loan loan = publisher.loan({16}, dtypes::uint32, {.stream = writing});
    launch_fill(loan.tensor(), i, writing);
    loan.publish();
    const Message message = next(subscriber, reading);
    if (i % 1000 == 0) {
      ASSERT_TRUE(is_frame(message.tensor(), i, reading));
    }
    if (i == count / 10) warm = footprint();
  }
  const Footprint after = footprint();
  std::cout << count << " messages: private memory " << warm.private_bytes << " -> "
            << after.private_bytes << " bytes, pool " << publisher.stats().pool_bytes << " bytes\n";
  EXPECT_EQ(after.descriptors, warm.descriptors);
  EXPECT_EQ(publisher.stats().pool_bytes, 2 * mebibyte);
  if (!is_sanitized) {
    EXPECT_LT(after.private_bytes, warm.private_bytes + 2 * mebibyte);
  }
}

TEST_F(Streams, Chaos) {
  const auto fill = [](const Tensor& frame, std::uint32_t seed, const Stream& stream) {
    launch_fill(frame, seed, stream, std::chrono::microseconds(seed % 200));
  };
  run_chaos({.device = gpu, .fill = fill, .device_bytes_in_use = gpu_bytes_in_use, .kills = 20});
  EXPECT_LE(socket_files(), 16U);
}

TEST_F(Streams, AChildOfAProcessThatUsesCudaIsToldToSpawn) {
  require_device(gpu);
  EXPECT_TRUE(Child([](const Line&) {
                EXPECT_TRUE(
                    throws<Error>([] { Publisher("t", {.device = gpu}); }, {"fork()", "spawn"}));
              }).finish());
  EXPECT_TRUE(throws<Error>([] { Publisher("t", {.device = "cuda:99"}); }, {"cuda:99", "sees"}));
}

}  // namespace
}  // namespace tensorbus::testing
