// Peers that die, stop, fork and come back.

#include <sys/mman.h>
#include <sys/wait.h>

#include <csignal>
#include <cstring>
#include <thread>

#include "bus/chaos.hpp"
#include "support/bus_fixture.hpp"
#include "tensorbus/topics.hpp"

namespace tensorbus::testing {
namespace {

using Crashes = BusTest;
constexpr SubscriberOptions lossless{.delivery = Delivery::lossless};

TEST_F(Crashes, Chaos) {
  const auto fill = [](const Tensor& frame, std::uint32_t seed, const Stream&) {
    fill_frame(frame, seed);
  };
  run_chaos({.fill = fill, .kills = 300});
  EXPECT_LE(socket_files(), 16U);
}

TEST_F(Crashes, AStoppedReadersMessagesAreUnchangedWhenItResumes) {
  Child reader([](const Line& parent) {
    Subscriber subscriber("t");
    const std::array held{next(subscriber), next(subscriber), next(subscriber)};
    parent.say();
    const std::int64_t sent = parent.hear();
    for (std::uint32_t i = 0; i < 3; ++i) EXPECT_TRUE(is_frame(held[i].tensor(), i));
    EXPECT_EQ(next(subscriber).sequence(), sent - 4U);
    EXPECT_EQ(subscriber.dropped(), sent - 7U);
  });
  Publisher publisher("t");
  ASSERT_TRUE(publisher.wait_for_subscribers(1, patiently));
  std::uint32_t sent = 0;
  while (sent < 3) send_frame(publisher, sent++, 65536);
  reader.hear();
  reader.stop();
  for (; sent < 3000; std::this_thread::sleep_for(1ms)) {
    send_frame(publisher, sent++, 65536, {.timeout = 0s});
  }
  reader.resume();
  reader.say(sent);
  EXPECT_TRUE(reader.finish());
}

TEST_F(Crashes, AStoppedSubscriberGetsANewPublishersFirstMessageEvenAfterItsExit) {
  Child reader([](const Line& parent) {
    Subscriber subscriber("t");
    parent.say();
    EXPECT_TRUE(is_frame(next(subscriber).tensor(), 8));
  });
  reader.hear();
  reader.stop();
  Child writer([](const Line&) {
    Publisher publisher("t");
    send_frame(publisher, 8, mebibyte);
    _exit(0);
  });
  EXPECT_TRUE(writer.finish());
  reader.resume();
  EXPECT_TRUE(reader.finish());
}

TEST_F(Crashes, ASubscriberThatJoinsAStoppedPublisherGetsItsNextMessage) {
  Child writer([](const Line& parent) {
    Publisher publisher("t");
    send_frame(publisher, 1);
    raise(SIGSTOP);
    send_frame(publisher, 2);
    parent.say();
  });
  waitpid(writer.pid(), nullptr, WUNTRACED);
  Subscriber subscriber("t");
  writer.resume();
  writer.hear();
  EXPECT_TRUE(is_frame(next(subscriber).tensor(), 2));
}

TEST_F(Crashes, APublisherKilledAtFullRateLeavesWholeFramesAndRoomForTheNext) {
  Child writer([](const Line&) {
    Publisher publisher("t");
    for (std::uint32_t i = 0;; ++i) send_frame(publisher, i, mebibyte);
  });
  Subscriber subscriber("t");
  for (int i = 0; i < 20; ++i) next(subscriber);
  const Message held = next(subscriber);
  writer.kill();
  while (const auto message = subscriber.receive(0s)) {
    EXPECT_TRUE(is_frame(message->tensor(), message->sequence()));
  }
  Publisher successor("t");
  send_frame(successor, 1);
  EXPECT_TRUE(is_frame(next(subscriber).tensor(), 1));
  EXPECT_TRUE(is_frame(held.tensor(), held.sequence()));
}

TEST_F(Crashes, AKilledReadersMemoryReturnsAndItsPublisherGoesOn) {
  Child reader([](const Line& parent) {
    Subscriber subscriber("t", lossless);
    const std::array held{next(subscriber), next(subscriber)};
    parent.hear();
  });
  Publisher publisher("t", {.memory_limit = 8 * mebibyte});
  ASSERT_TRUE(publisher.wait_for_subscribers(1, patiently));
  for (std::uint32_t i = 0; i < 6; ++i) send_frame(publisher, i, mebibyte);
  {
    const std::jthread killer([&] {
      std::this_thread::sleep_for(20ms);
      reader.kill();
    });
    send_frame(publisher, 6, mebibyte);
  }
  std::vector<Loan> all;
  all.reserve(8);
  for (int i = 0; i < 8; ++i) all.push_back(publisher.loan({mebibyte}, dtypes::uint8));
  EXPECT_EQ(publisher.subscriber_count(), 0U);
}

TEST_F(Crashes, AMessageOutlivesItsSubscriberAndItsPublisher) {
  Child writer([](const Line&) {
    Publisher publisher("t");
    ASSERT_TRUE(publisher.wait_for_subscribers(1, patiently));
    send_frame(publisher, 4, mebibyte);
  });
  std::optional<Tensor> kept;
  {
    Subscriber subscriber("t");
    kept = next(subscriber).tensor();
  }
  EXPECT_TRUE(writer.finish());
  EXPECT_TRUE(is_frame(*kept, 4));
  EXPECT_GE(footprint().mapped_bytes, mebibyte);
  kept.reset();
  EXPECT_EQ(footprint().mappings, 0U);
  EXPECT_EQ(socket_files(), 0U);
}

TEST_F(Crashes, ADeadPublishersMemoryGoesWithItsLastMessage) {
  Child writer([](const Line&) {
    Publisher publisher("t");
    ASSERT_TRUE(publisher.wait_for_subscribers(1, patiently));
    send_frame(publisher, 4);
  });
  Subscriber subscriber("t");
  EXPECT_TRUE(writer.finish());
  ASSERT_TRUE(eventually([&] { return subscriber.publisher_count() == 0; }));
  next(subscriber);
  EXPECT_EQ(footprint().mappings, 0U);
}

TEST_F(Crashes, AThousandRestartsWithChangingDTypesLeaveNothingBehind) {
  constexpr std::array kinds{dtypes::uint8, dtypes::float16, dtypes::int64, dtypes::complex64};
  constexpr int restarts = 1000;
  Child restarter([&](const Line& parent) {
    parent.hear();
    for (int i = 0; i < restarts; ++i) {
      Child writer([&](const Line&) {
        Publisher publisher("t");
        publisher.loan({i}, kinds[i % kinds.size()]).publish();
        if (i % 2 == 0) raise(SIGKILL);
      });
      writer.wait();
    }
  });
  Subscriber reading("t", lossless);
  const Subscriber asleep("t");
  const Footprint before = footprint();
  restarter.say();
  for (int i = 0; i < restarts; ++i) {
    const Tensor tensor = next(reading).tensor();
    ASSERT_EQ(tensor.size(), i);
    ASSERT_EQ(tensor.dtype(), kinds[i % kinds.size()]);
  }
  EXPECT_TRUE(restarter.finish());
  EXPECT_TRUE(eventually([&] { return asleep.dropped() == restarts - 4; }));
  // The sleeper's four messages each have a ring, a segment, a socket and a bell.
  EXPECT_TRUE(eventually([&] { return footprint().mappings == 8; }));
  EXPECT_LE(footprint().descriptors, before.descriptors + 8);
  EXPECT_EQ(socket_files(), 2U);
}

TEST_F(Crashes, ForkedWorkersNeitherHideADeathNorTouchTheBus) {
  Child writer([](const Line& test) {
    Publisher publisher("t");
    Subscriber own("t");
    ASSERT_TRUE(publisher.wait_for_subscribers(2, patiently));
    std::optional loan = publisher.loan({1024}, dtypes::uint32);
    fill_frame(loan->tensor(), 1);
    void* frame = loan->tensor().mutable_data();
    loan->publish();
    std::optional received = next(own);
    if (fork() != 0) pause();

    std::memset(frame, 0, 4096);
    EXPECT_TRUE(throws<Error>([&] { send_frame(publisher, 2); }, {"fork()", "'t'"}));
    EXPECT_TRUE(throws<Error>([&] { own.receive(0s); }, {"fork()"}));
    EXPECT_TRUE(throws<Error>([&] { received->tensor(); }, {"fork()"}));
    loan.reset();
    received.reset();
    publisher.close();
    Subscriber fresh("other");
    publisher = Publisher("other");
    send_frame(publisher, 3);
    EXPECT_TRUE(is_frame(next(fresh).tensor(), 3));
    test.say(HasFailure());
    test.hear();
  });
  Subscriber subscriber("t");
  const Message message = next(subscriber);
  EXPECT_FALSE(writer.hear());
  EXPECT_TRUE(is_frame(message.tensor(), 1));
  EXPECT_EQ(topics().at(1).publishers.at(0).holders.at(0).held, 1U);
  EXPECT_EQ(subscriber.publisher_count(), 1U);
  writer.kill();
  EXPECT_TRUE(eventually([&] { return subscriber.publisher_count() == 0; }));
  writer.say();
}

TEST_F(Crashes, AReaderCannotMakeAPayloadWritable) {
  Child reader([](const Line&) {
    Subscriber subscriber("t");
    const Tensor tensor = next(subscriber).tensor();
    EXPECT_TRUE(throws<ArgumentError>([&] { tensor.mutable_data(); }, {"read-only"}));
    EXPECT_EQ(mprotect(const_cast<void*>(tensor.data()), 4096, PROT_READ | PROT_WRITE), -1);
    EXPECT_EQ(errno, EACCES);
  });
  Publisher publisher("t");
  ASSERT_TRUE(publisher.wait_for_subscribers(1, patiently));
  send_frame(publisher, 0, mebibyte);
  EXPECT_TRUE(reader.finish());
}

}  // namespace
}  // namespace tensorbus::testing
