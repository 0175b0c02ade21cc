// Memory is bounded, and one reader's appetite is its own problem.

#include <thread>

#include "support/bus_fixture.hpp"
#include "tensorbus/topics.hpp"

namespace tensorbus::testing {
namespace {

using Limits = BusTest;

TEST_F(Limits, AReaderThatKeepsEveryMessageGetsTheErrorAndOthersGoOn) {
  for (const std::size_t bytes : {std::size_t{256}, 4 * mebibyte}) {
    Subscriber hoarder("t", {.max_held = 10});
    Subscriber modest("t", {.delivery = Delivery::lossless});
    Publisher publisher("t", {.memory_limit = 48 * mebibyte});
    std::vector<Message> hoard;
    std::size_t refusals = 0;
    for (std::uint32_t i = 0; i < 40; ++i) {
      send_frame(publisher, i, bytes);
      EXPECT_TRUE(is_frame(next(modest).tensor(), i));
      const char* remedy = bytes == 256 ? "max_held" : "memory_limit";
      refusals += static_cast<bool>(
          throws<LimitError>([&] { hoard.push_back(next(hoarder)); }, {"'t'", remedy}));
    }
    EXPECT_EQ(hoard.size(), bytes == 256 ? 10U : 3U);
    EXPECT_EQ(refusals, 40 - hoard.size());
    for (const Message& kept : hoard) EXPECT_TRUE(is_frame(kept.tensor(), kept.sequence()));
    hoard.clear();
    EXPECT_TRUE(is_frame(next(hoarder).tensor(), 36));
  }
}

TEST_F(Limits, AHoarderAlwaysLeavesThePublisherRoomForOneMore) {
  Subscriber hoarder("t");
  Publisher publisher("t", {.memory_limit = 64 * mebibyte});
  const auto send = [&] { publisher.loan({30 * mebibyte}, dtypes::uint8).publish(); };
  send();
  const Message kept = next(hoarder);
  for (int i = 0; i < 5; ++i) {
    send();
    EXPECT_TRUE(throws<LimitError>([&] { next(hoarder); }, {"32.0 MiB", "64.0 MiB"}));
  }
}

TEST_F(Limits, AFullPoolDropsNothingThatWouldFreeNoMemory) {
  Subscriber viewer("t");
  const Subscriber recorder("t", {.depth = 100, .delivery = Delivery::lossless});
  Publisher publisher("t", {.memory_limit = 4 * mebibyte});
  for (std::uint32_t i = 0; i < 4; ++i) send_frame(publisher, i, mebibyte);
  EXPECT_TRUE(throws<TimeoutError>([&] { send_frame(publisher, 4, mebibyte, {.timeout = 0s}); }));
  EXPECT_EQ(viewer.dropped(), 0U);
}

TEST_F(Limits, AFullPoolNamesTheKeptMessage) {
  Publisher publisher("t", {.keep_last = true, .memory_limit = 16 * mebibyte});
  const auto send = [&] { publisher.loan({10 * mebibyte}, dtypes::uint8).publish(); };
  send();
  EXPECT_TRUE(throws<LimitError>(send, {"keep_last"}));
}

TEST_F(Limits, AStoppedReaderIsNotSentSegmentsWithoutEnd) {
  Child reader([](const Line& test) {
    Subscriber subscriber("t", {.depth = 1});
    test.say();
    test.hear();
    while (subscriber.receive(0s)) continue;
    test.say(static_cast<std::int64_t>(subscriber.dropped()));
    EXPECT_TRUE(is_frame(next(subscriber).tensor(), 1));
  });
  reader.hear();
  Publisher publisher("t", {.memory_limit = 16 * mebibyte});
  reader.stop();
  // Each of these needs a new segment, which the reader's socket would keep alive.
  for (std::int64_t i = 0; i < 40; ++i) {
    publisher.loan({(i % 2 == 0 ? 5 : 12) << 20}, dtypes::uint8).publish();
  }
  EXPECT_EQ(topics().at(0).publishers.at(0).holders.at(0).queued, 0U);
  reader.resume();
  EXPECT_TRUE(eventually([&] { return topics().at(0).subscribers.at(0).responding; }));
  reader.say();
  EXPECT_EQ(reader.hear(), 40);
  send_frame(publisher, 1);
  EXPECT_TRUE(reader.finish());
}

TEST_F(Limits, AFullPoolNamesTheTopicTheSizeTheLimitAndTheHolders) {
  constexpr std::int64_t image = 72'000'000;
  Child reader([](const Line& parent) {
    Subscriber subscriber("camera", {.delivery = Delivery::lossless});
    {
      const std::array held{next(subscriber), next(subscriber)};
      parent.say();
      parent.hear();
    }
    parent.say();
    next(subscriber);
  });
  Publisher publisher("camera", {.memory_limit = 200 * mebibyte});
  ASSERT_TRUE(publisher.wait_for_subscribers(1, patiently));
  const auto send = [&] { publisher.loan({image}, dtypes::uint8).publish(); };
  send();
  send();
  reader.hear();
  EXPECT_TRUE(throws<LimitError>(
      send, {"'camera'", "68.7 MiB", "200.0 MiB", std::to_string(reader.pid()), "2 held"}));
  reader.say();
  reader.hear();
  send();
  EXPECT_TRUE(reader.finish());
}

TEST_F(Limits, WaitingMessagesOfALatestQueueGiveWayWhenThePoolIsFull) {
  Subscriber subscriber("t", {.depth = 100});
  Publisher publisher("t", {.memory_limit = 3 * mebibyte});
  for (std::uint32_t i = 0; i < 10; ++i) send_frame(publisher, i, mebibyte, {.timeout = 0s});
  EXPECT_EQ(subscriber.dropped(), 7U);
  EXPECT_TRUE(is_frame(next(subscriber).tensor(), 7));
}

TEST_F(Limits, AFullPoolWaitsForALosslessReaderButNotForEver) {
  Subscriber subscriber("t", {.depth = 100, .delivery = Delivery::lossless});
  Publisher publisher("t", {.memory_limit = 2 * mebibyte});
  {
    const std::jthread reader([&] {
      for (std::uint32_t i = 0; i < 50; ++i) EXPECT_TRUE(is_frame(next(subscriber).tensor(), i));
    });
    for (std::uint32_t i = 0; i < 52; ++i) send_frame(publisher, i, mebibyte);
  }
  EXPECT_TRUE(throws<TimeoutError>([&] { send_frame(publisher, 0, mebibyte, {.timeout = 0s}); }));
  EXPECT_TRUE(throws<LimitError>([&] { send_frame(publisher, 0, mebibyte, {}); }, {"2 queued"}));
  EXPECT_EQ(subscriber.dropped(), 0U);
}

TEST_F(Limits, MemoryOfSizesNoLongerSentGoesBackOnBothSides) {
  Child reader([](const Line&) {
    Subscriber subscriber("t", {.delivery = Delivery::lossless});
    while (true) next(subscriber);
  });
  Publisher publisher("t");
  ASSERT_TRUE(publisher.wait_for_subscribers(1, patiently));
  std::size_t peak = 0;
  for (std::int64_t size = 1000; size < 40'000'000; size += size / 100) {
    publisher.loan({size}, dtypes::uint8).publish();
    peak = std::max(peak, publisher.stats().pool_bytes);
  }
  // Those thousand sizes add up to 4 GB; a queue of four and its reader need 0.25.
  EXPECT_LT(peak, 512 * mebibyte);
  send_frame(publisher, 0);
  EXPECT_TRUE(eventually([&] { return publisher.stats().pool_bytes < mebibyte; }));
  EXPECT_TRUE(eventually([&] { return footprint(reader.pid()).mapped_bytes < mebibyte; }));
}

TEST_F(Limits, ADeepQueueOfLargeMessagesTakesFewDescriptors) {
  Subscriber subscriber("t", {.depth = 1000});
  Publisher publisher("t", {.memory_limit = 2048 * mebibyte});
  const std::size_t before = footprint().descriptors;
  for (int i = 0; i < 1000; ++i) publisher.loan({mebibyte}, dtypes::uint8).publish();
  EXPECT_EQ(subscriber.dropped(), 0U);
  EXPECT_LT(footprint().descriptors - before, 32U);
}

TEST_F(Limits, WatchingShowsWhoHoldsWhatAndDisturbsNothing) {
  Child stopped([](const Line& parent) {
    const Subscriber subscriber("b", {.depth = 9});
    parent.say();
    parent.hear();
  });
  stopped.hear();
  stopped.stop();
  Subscriber subscriber("a/../x y", {.delivery = Delivery::lossless});
  Publisher publisher("a/../x y");
  for (std::uint32_t i = 0; i < 3; ++i) send_frame(publisher, i, 1024);
  const Message held = next(subscriber);

  const std::vector<TopicInfo> live = topics();
  ASSERT_EQ(live.size(), 2U);
  EXPECT_EQ(live[0].name, "a/../x y");
  const PublisherInfo& writer = live[0].publishers.at(0);
  EXPECT_EQ(writer.process.pid, getpid());
  EXPECT_EQ(writer.stats.published, 3U);
  EXPECT_EQ(writer.last_message.at(0).shape, Dims{256});
  const HolderInfo& holder = writer.holders.at(0);
  EXPECT_EQ(std::tuple(holder.held, holder.queued, holder.bytes), std::tuple(1U, 2U, 3072U));
  const SubscriberInfo& reader = live[0].subscribers.at(0);
  EXPECT_EQ(reader.delivery, Delivery::lossless);
  EXPECT_EQ(reader.stats.received, 1U);
  EXPECT_GT(reader.latency.quantile_ns(0.5), 0);
  const SubscriberInfo& silent = live[1].subscribers.at(0);
  EXPECT_EQ(std::tuple(silent.responding, silent.process.pid, silent.depth),
            std::tuple(false, stopped.pid(), 9U));

  EXPECT_EQ(publisher.subscriber_count(), 1U);
  stopped.kill();
  EXPECT_EQ(topics().size(), 1U);
  EXPECT_EQ(socket_files(), 2U);
}

}  // namespace
}  // namespace tensorbus::testing
