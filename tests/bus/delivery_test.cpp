// What arrives, and in which order.

#include <cstring>
#include <thread>

#include "support/bus_fixture.hpp"

namespace tensorbus::testing {
namespace {

using Deliveries = BusTest;
constexpr SubscriberOptions lossless{.delivery = Delivery::lossless};

TEST_F(Deliveries, PeersOfOneProcessMeetInEitherOrderWithNoWait) {
  for (std::uint32_t round = 0; round < 50; ++round) {
    Subscriber earlier("t");
    Publisher publisher("/t");
    Subscriber later("t");
    Loan loan = publisher.loan({64}, dtypes::uint32);
    fill_frame(loan.tensor(), round);
    loan.publish();
    for (Subscriber* subscriber : {&earlier, &later}) {
      const auto message = subscriber->receive(0s);
      ASSERT_TRUE(message);
      EXPECT_EQ(message->tensor().data(), loan.tensor().data());
      EXPECT_TRUE(is_frame(message->tensor(), round));
    }
  }
}

TEST_F(Deliveries, NamesShapesAndStampsCrossProcesses) {
  const Dims many_axes = std::vector<std::int64_t>(max_rank, 1);
  const std::vector<TensorSpec> specs{
      {"image", {3, 5, 7}, dtypes::uint32},
      {"größe/../x", {}, dtypes::bfloat16},
      {"none", {0, 4}, dtypes::float32},
      {std::string(limits::name_bytes, 'n'), many_axes, dtypes::int8}};
  Child reader([&](const Line&) {
    Subscriber subscriber("t");
    const Message message = next(subscriber);
    EXPECT_EQ(message.sequence(), 0U);
    EXPECT_EQ(message.stamp_ns(), INT64_MIN);
    EXPECT_EQ(message.frame_id(), "cam0");
    ASSERT_EQ(message.size(), specs.size());
    for (const TensorSpec& spec : specs) {
      const Tensor tensor = message[spec.name];
      EXPECT_EQ(tensor.shape(), spec.shape);
      EXPECT_EQ(tensor.dtype(), spec.dtype);
      EXPECT_TRUE(tensor.readonly());
      EXPECT_EQ(reinterpret_cast<std::uintptr_t>(tensor.data()) % alignment, 0U);
    }
    EXPECT_TRUE(is_frame(message["image"], 7));
    EXPECT_TRUE(throws<ArgumentError>([&] { message.tensor(); }, {"4 tensors", "'image'"}));
    EXPECT_TRUE(throws<ArgumentError>([&] { message["depth"]; }, {"'depth'", "'none'"}));
    EXPECT_EQ(subscriber.stats().bytes_copied, 0U);
  });
  Publisher publisher("t");
  ASSERT_TRUE(publisher.wait_for_subscribers(1, patiently));
  Loan loan = publisher.loan(specs, {.stamp_ns = INT64_MIN, .frame_id = "cam0"});
  fill_frame(loan["image"], 7);
  loan.publish();
  EXPECT_TRUE(reader.finish());
  EXPECT_EQ(publisher.stats().bytes_copied, 0U);
}

TEST_F(Deliveries, LosslessDeliversEveryMessageOfEveryPublisherAsSizesChange) {
  constexpr std::uint32_t count = 2000;
  const auto size_of = [](std::uint32_t i) { return std::size_t{4} * (i * i * 7919 % 50'000); };
  const auto publish = [&](const Line&) {
    Publisher publisher("t");
    ASSERT_TRUE(publisher.wait_for_subscribers(2, patiently));
    for (std::uint32_t i = 0; i < count; ++i)
      send_frame(publisher, i, size_of(i), {.stamp_ns = getpid()});
  };
  const auto subscribe = [&](std::size_t depth) {
    Subscriber subscriber("t", {.depth = depth, .delivery = Delivery::lossless});
    std::map<std::int64_t, std::uint32_t> expected;
    for (std::uint32_t i = 0; i < 2 * count; ++i) {
      const Message message = next(subscriber);
      const std::uint32_t seed = expected[message.stamp_ns()]++;
      ASSERT_EQ(message.sequence(), seed);
      ASSERT_EQ(message.tensor().nbytes(), size_of(seed));
      ASSERT_TRUE(is_frame(message.tensor(), seed));
    }
    EXPECT_EQ(subscriber.dropped(), 0U);
  };
  Child first(publish);
  Child second(publish);
  Child reader([&](const Line&) { subscribe(1); });
  subscribe(7);
  EXPECT_TRUE(first.finish() && second.finish() && reader.finish());
}

TEST_F(Deliveries, LatestKeepsTheNewestAndCountsTheRest) {
  Subscriber subscriber("t", {.depth = 3});
  Publisher publisher("t");
  for (std::uint32_t i = 0; i < 20; ++i) send_frame(publisher, i, 256, {.timeout = 0s});
  EXPECT_EQ(subscriber.dropped(), 17U);
  for (std::uint32_t i = 17; i < 20; ++i) EXPECT_TRUE(is_frame(next(subscriber).tensor(), i));
  EXPECT_FALSE(subscriber.receive(0s));
}

TEST_F(Deliveries, ATakeRacingADropEndsInExactlyOneOfThem) {
  constexpr std::uint32_t count = 100'000;
  Subscriber subscriber("t", {.depth = 1});
  Publisher publisher("t");
  const std::jthread writer([&] {
    for (std::uint32_t i = 0; i < count; ++i) send_frame(publisher, i);
  });
  std::uint64_t received = 0;
  for (std::uint64_t sequence = 0; sequence + 1 < count; ++received) {
    const Message message = next(subscriber);
    sequence = message.sequence();
    ASSERT_TRUE(is_frame(message.tensor(), sequence));
  }
  EXPECT_EQ(received + subscriber.dropped(), count);
}

TEST_F(Deliveries, AFullLosslessQueueTimesOutAndLosesNothing) {
  Subscriber subscriber("t", {.depth = 1, .delivery = Delivery::lossless});
  Publisher publisher("t");
  Loan second = publisher.loan({4}, dtypes::uint32, {.timeout = 1ms});
  send_frame(publisher, 0);
  EXPECT_TRUE(throws<TimeoutError>([&] { send_frame(publisher, 9, 4, {.timeout = 1ms}); },
                                   {"'t'", "lossless", std::to_string(getpid())}));
  EXPECT_TRUE(throws<TimeoutError>([&] { second.publish(); }));
  fill_frame(second.tensor(), 1);
  EXPECT_TRUE(is_frame(next(subscriber).tensor(), 0));
  second.publish();
  EXPECT_TRUE(is_frame(next(subscriber).tensor(), 1));
}

TEST_F(Deliveries, AClosedLosslessSubscriberNoLongerHoldsThePublisherUp) {
  Subscriber subscriber("t", lossless);
  Publisher publisher("t");
  for (std::uint32_t i = 0; i < 4; ++i) send_frame(publisher, i);
  const Message held = next(subscriber);
  subscriber.close();
  EXPECT_EQ(publisher.subscriber_count(), 0U);
  for (std::uint32_t i = 4; i < 20; ++i) send_frame(publisher, i, 256, {.timeout = 0s});
  EXPECT_TRUE(is_frame(held.tensor(), 0));
}

TEST_F(Deliveries, MessagesOfSeveralPublishersComeInTheOrderSent) {
  Subscriber subscriber("t");
  std::array publishers{Publisher("t"), Publisher("t")};
  for (std::uint32_t i = 0; i < 6; ++i) send_frame(publishers[i * i / 3 % 2], i);
  for (std::uint32_t i = 0; i < 6; ++i) EXPECT_TRUE(is_frame(next(subscriber).tensor(), i));
}

TEST_F(Deliveries, AMessageThatWaitedASecondIsWhole) {
  Subscriber subscriber("t");
  Publisher publisher("t");
  send_frame(publisher, 3, mebibyte);
  std::this_thread::sleep_for(1100ms);
  send_frame(publisher, 4, mebibyte);
  EXPECT_TRUE(is_frame(next(subscriber).tensor(), 3));
}

TEST_F(Deliveries, ARecycledMessageKeepsNothingOfOneThatWasNearlyAlike) {
  const std::vector<std::vector<TensorSpec>> kinds{
      {{"a", {2, 3}, dtypes::uint32}},
      {{"b", {2, 3}, dtypes::uint32}},
      {{"a", {3, 2}, dtypes::uint32}},
      {{"a", {2, 3, 1}, dtypes::uint32}},
      {{"a", {2, 3}, dtypes::int32}},
      {{"a", {2, 3}, dtypes::uint32}, {"b", {2, 3}, dtypes::uint32}}};
  const std::vector<TensorSpec> refused{kinds[1][0], {"a", {-1}, dtypes::uint32}};
  Publisher publisher("t");
  Subscriber subscriber("t");
  for (std::uint32_t i = 0; i < 500; ++i) {
    const std::vector<TensorSpec>& specs = kinds[frame_word(i * i, 0) / 1000 % kinds.size()];
    if (i % 7 == 0) {
      EXPECT_TRUE(throws<ArgumentError>([&] { publisher.loan(refused); }));
    }
    const std::string_view frame_id = i % 5 == 0 ? "cam0" : "";
    Loan loan = publisher.loan(specs, {.frame_id = frame_id});
    fill_frame(loan.at(specs.size() - 1).reinterpret(dtypes::uint32), i);
    loan.publish();

    const Message message = next(subscriber);
    EXPECT_EQ(message.frame_id(), frame_id);
    ASSERT_EQ(message.size(), specs.size());
    for (const TensorSpec& spec : specs) {
      EXPECT_EQ(message[spec.name].shape(), spec.shape);
      EXPECT_EQ(message[spec.name].dtype(), spec.dtype);
    }
    ASSERT_TRUE(is_frame(message[specs.back().name].reinterpret(dtypes::uint32), i));
  }
}

TEST_F(Deliveries, AnEmptyTensorAfterAFullOneHasItsOwnShapeAndNoData) {
  Child writer([](const Line&) {
    Publisher publisher("t");
    ASSERT_TRUE(publisher.wait_for_subscribers(1, patiently));
    send_frame(publisher, 1);
    publisher.send(TensorView(static_cast<void*>(nullptr), {0, 6}, dtypes::float16));
  });
  Subscriber subscriber("t");
  next(subscriber);
  const Tensor empty = next(subscriber).tensor();
  EXPECT_EQ(empty.shape(), (Dims{0, 6}));
  EXPECT_EQ(empty.dtype(), dtypes::float16);
  EXPECT_EQ(empty.nbytes(), 0U);
}

TEST_F(Deliveries, ALateJoinerGetsTheKeptMessageWithoutACopy) {
  Child late([](const Line& parent) {
    parent.hear();
    Subscriber subscriber("map");
    const Message message = next(subscriber);
    EXPECT_EQ(message.sequence(), 1U);
    EXPECT_TRUE(is_frame(message.tensor(), 1));
    EXPECT_FALSE(subscriber.receive(0s));
    EXPECT_EQ(subscriber.stats().copies + subscriber.dropped(), 0U);
  });
  Publisher publisher("map", {.keep_last = true});
  Publisher forgetful("map");
  for (std::uint32_t i = 0; i < 2; ++i) send_frame(publisher, i, mebibyte);
  send_frame(forgetful, 9);
  late.say();
  EXPECT_TRUE(late.finish());
  EXPECT_EQ(publisher.stats().bytes_copied, 0U);
}

TEST_F(Deliveries, SendCopiesAStridedViewOnce) {
  Subscriber subscriber("t");
  Publisher publisher("t");
  std::array<std::int32_t, 6> values{0, 1, 2, 3, 4, 5};
  publisher.send(TensorView(values.data(), {3, 2}, {1, 3}, dtypes::int32));
  values.fill(-1);
  const std::array<std::int32_t, 6> transposed{0, 3, 1, 4, 2, 5};
  EXPECT_EQ(std::memcmp(next(subscriber).tensor().data(), transposed.data(), sizeof transposed), 0);
  EXPECT_EQ(publisher.stats().bytes_copied, sizeof values);
}

TEST_F(Deliveries, AnAllocatedTensorIsSentWithoutACopyAndOutlivesItsPublisher) {
  Child reader([](const Line& parent) {
    Subscriber subscriber("t");
    const Message message = next(subscriber);
    parent.hear();
    EXPECT_TRUE(is_frame(message.tensor(), 5));
  });
  {
    Publisher publisher("t");
    ASSERT_TRUE(publisher.wait_for_subscribers(1, patiently));
    const Tensor tensor = allocate({1000}, dtypes::uint32);
    fill_frame(tensor, 5);
    publisher.send(tensor);
    EXPECT_EQ(publisher.stats().bytes_copied, 0U);
    EXPECT_TRUE(throws<ArgumentError>([&] { tensor.mutable_data(); }, {"published"}));
  }
  fill_frame(allocate({1000}, dtypes::uint32), 6);
  reader.say();
  EXPECT_TRUE(reader.finish());
}

TEST_F(Deliveries, AReceivedTensorIsCopiedWhenItIsSentOn) {
  Subscriber subscriber("in");
  Publisher source("in");
  Publisher relay("out");
  send_frame(source, 1);
  relay.send(next(subscriber).tensor());
  EXPECT_EQ(relay.stats().bytes_copied, 256U);
}

TEST_F(Deliveries, ALoanIsPublishedOnceOrNotAtAll) {
  Subscriber subscriber("t");
  Publisher publisher("t");
  publisher.loan({1}, dtypes::uint8);
  EXPECT_FALSE(subscriber.receive(0s));
  Loan loan = publisher.loan({1}, dtypes::uint8);
  loan.set_stamp_ns(12);
  loan.publish();
  EXPECT_TRUE(throws<ArgumentError>([&] { loan.publish(); }, {"already"}));
  EXPECT_TRUE(loan.tensor().readonly());
  EXPECT_EQ(next(subscriber).stamp_ns(), 12);
  EXPECT_FALSE(subscriber.receive(0s));
}

TEST_F(Deliveries, InputPastALimitIsRefusedWithThatLimit) {
  const auto refuses = throws<ArgumentError>;
  EXPECT_TRUE(refuses([] { Publisher(std::string(201, 't')); }, {"200", "201"}));
  EXPECT_TRUE(refuses([] { Publisher("/"); }, {"needs a name"}));
  EXPECT_TRUE(refuses([] { Subscriber("a\nb"); }, {"control character"}));
  EXPECT_TRUE(refuses([] { Subscriber("t", {.depth = 0}); }, {"depth", "4096"}));
  EXPECT_TRUE(refuses([] { Subscriber("t", {.max_held = 0}); }, {"max_held"}));

  const std::string longest(limits::topic_bytes, 't');
  Subscriber subscriber(longest, {.depth = limits::depth, .max_held = limits::held});
  Publisher publisher(longest);
  const auto loan = [&](std::size_t count, std::size_t name_bytes) {
    std::vector<TensorSpec> specs(count, {"", {1, 2, 3, 4}, dtypes::uint8});
    for (std::size_t i = 0; i < count; ++i)
      specs[i].name = std::to_string(i + 100) + std::string(name_bytes - 3, 'n');
    publisher.loan(specs, {.frame_id = std::string(limits::name_bytes, 'f')}).publish();
  };
  loan(limits::tensors, 81);
  EXPECT_EQ(next(subscriber).size(), limits::tensors);
  EXPECT_TRUE(refuses([&] { loan(limits::tensors, 82); }, {"32000"}));
  EXPECT_TRUE(refuses([&] { loan(257, 3); }, {"256", "257"}));
  EXPECT_TRUE(refuses([&] { loan(0, 3); }, {"at least one"}));
  EXPECT_TRUE(refuses([&] { loan(1, 256); }, {"255", "256"}));
  const std::vector<TensorSpec> twins(2, {"x", {1}, dtypes::uint8});
  EXPECT_TRUE(refuses([&] { publisher.loan(twins); }, {"'x'"}));
  EXPECT_TRUE(
      refuses([&] { publisher.loan({1}, dtypes::uint8, {.frame_id = "\xFF"}); }, {"UTF-8"}));
  EXPECT_TRUE(refuses([&] { publisher.loan({-1}, dtypes::uint8); }, {"negative"}));
  EXPECT_TRUE(refuses([&] { publisher.loan({INT64_C(1) << 62, 4}, dtypes::uint8); }, {"overflow"}));
  EXPECT_TRUE(
      throws<LimitError>([&] { publisher.loan({INT64_C(1) << 62}, dtypes::uint8); }, {"limit"}));
}

}  // namespace
}  // namespace tensorbus::testing
