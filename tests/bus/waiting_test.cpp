// Sleeping, waking, and what a hand-off costs when nobody sleeps.

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include <atomic>
#include <cstdlib>
#include <thread>

#include "support/bus_fixture.hpp"

#ifndef TENSORBUS_SANITIZED
namespace {
thread_local std::size_t allocations = 0;
}
void* operator new(std::size_t size) {
  ++allocations;
  if (void* memory = std::malloc(size)) return memory;
  throw std::bad_alloc();
}
[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, std::size_t) noexcept { std::free(memory); }
#endif

namespace tensorbus::testing {
namespace {

using Waiting = BusTest;

bool is_readable(int fd) {
  pollfd polled{fd, POLLIN, 0};
  return poll(&polled, 1, 0) == 1;
}

// With no spinning, each of these hand-offs races a reader that is on its way to sleep.
TEST_F(Waiting, NoWakeUpIsLost) {
  const auto play = [](const char* from, const char* to, bool serves) {
    Subscriber subscriber(from, {.spin = 0s});
    Publisher publisher(to);
    ASSERT_TRUE(publisher.wait_for_subscribers(1, patiently));
    if (serves) send_frame(publisher, 0);
    for (int i = 0; i < 20'000; ++i) {
      const auto start = std::chrono::steady_clock::now();
      next(subscriber);
      ASSERT_LT(std::chrono::steady_clock::now() - start, patiently / 2);
      send_frame(publisher, 0);
    }
  };
  Child other([&](const Line&) { play("ping", "pong", false); });
  play("pong", "ping", true);
  EXPECT_TRUE(other.finish());
}

TEST_F(Waiting, ThreadsShareASubscriberAndAPublisher) {
  constexpr int each = 3000;
  Subscriber subscriber("t", {.depth = 2, .delivery = Delivery::lossless, .spin = 0s});
  Publisher publisher("t");
  std::vector<std::atomic<int>> seen(std::size_t{3} * each);
  {
    std::vector<std::jthread> threads;
    for (int i = 0; i < 3; ++i) {
      threads.emplace_back([&] {
        for (int n = 0; n < each; ++n) send_frame(publisher, 1);
      });
      threads.emplace_back([&] {
        for (int n = 0; n < each; ++n) ++seen.at(next(subscriber).sequence());
      });
    }
  }
  EXPECT_TRUE(std::all_of(seen.begin(), seen.end(), [](const auto& count) { return count == 1; }));
}

TEST_F(Waiting, CloseEndsEveryWaitOfOtherThreads) {
  Subscriber idle("silent");
  Subscriber full("t", {.depth = 1, .delivery = Delivery::lossless});
  Publisher publisher("t");
  send_frame(publisher, 0);
  std::vector<std::jthread> threads;
  const auto expect_closed = [&](const std::function<void()>& call) {
    threads.emplace_back([call] { EXPECT_TRUE(throws<ClosedError>(call, {"closed"})); });
  };
  for (int i = 0; i < 3; ++i) expect_closed([&] { idle.receive(); });
  expect_closed([&] { send_frame(publisher, 1, 4, {}); });
  expect_closed([&] { publisher.wait_for_subscribers(2); });
  threads.emplace_back([&] { EXPECT_EQ(wait_any(std::array{&idle}), 0U); });
  std::this_thread::sleep_for(50ms);
  idle.close();
  publisher.close();
}

TEST_F(Waiting, TimeoutsAreNeverCutShort) {
  Subscriber subscriber("t");
  Publisher publisher("other");
  for (const std::chrono::microseconds timeout : {5us, 300us, 2500us}) {
    const auto start = std::chrono::steady_clock::now();
    EXPECT_FALSE(subscriber.receive(timeout));
    EXPECT_FALSE(wait_any(std::array{&subscriber}, timeout));
    EXPECT_FALSE(publisher.wait_for_subscribers(1, timeout));
    EXPECT_GE(std::chrono::steady_clock::now() - start, 3 * timeout);
  }
  EXPECT_FALSE(subscriber.receive(-1s));
  EXPECT_TRUE(publisher.wait_for_subscribers(0, std::chrono::nanoseconds::max()));
}

TEST_F(Waiting, TheDescriptorIsReadableWhileAMessageWaits) {
  Subscriber subscriber("t");
  const int fd = subscriber.fileno();
  Publisher publisher("t");
  for (int round = 0; round < 1000; ++round) {
    ASSERT_FALSE(is_readable(fd));
    for (int i = 0; i <= round % 3; ++i) send_frame(publisher, i);
    for (int i = 0; i <= round % 3; ++i) {
      ASSERT_TRUE(is_readable(fd));
      ASSERT_TRUE(subscriber.receive(0s));
    }
  }
  subscriber.close();
  EXPECT_TRUE(is_readable(fd));
}

TEST_F(Waiting, WaitAnyGivesTheSubscriberWhoseMessageIsOldest) {
  Subscriber left("left");
  Subscriber right("right");
  std::array publishers{Publisher("left"), Publisher("right")};
  const std::array both{&left, &right};
  constexpr std::array<std::size_t, 4> order{1, 1, 0, 1};
  const std::jthread writer([&] {
    std::this_thread::sleep_for(20ms);
    for (const std::size_t side : order) send_frame(publishers[side], 0);
  });
  for (const std::size_t side : order) {
    ASSERT_EQ(wait_any(both, patiently), side);
    EXPECT_TRUE(both[side]->receive(0s));
  }
}

TEST_F(Waiting, AnIdleSubscriberSleepsUntilItsTimeIsUp) {
  Subscriber subscriber("t", {.spin = 20ms});
  Subscriber among_others("t", {.spin = 20ms});
  const Publisher publisher("t");
  const auto sleeps = [] {
    rusage usage{};
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_nvcsw;
  };
  const auto sleeps_before = sleeps();
  const std::clock_t busy_before = std::clock();
  for (int i = 0; i < 10; ++i) {
    EXPECT_FALSE(subscriber.receive(50ms));
    EXPECT_FALSE(wait_any(std::array{&among_others}, 50ms));
  }
  EXPECT_LT(std::clock() - busy_before, CLOCKS_PER_SEC / 8);
  EXPECT_LT(sleeps() - sleeps_before, 50);
}

#ifndef TENSORBUS_SANITIZED
// A futex is let through, since the service thread may hold a lock just then.
void forbid_system_calls() {
  std::vector<sock_filter> filter{BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr))};
  for (const unsigned allowed : {SYS_futex, SYS_clock_gettime, SYS_exit_group}) {
    filter.push_back(BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, allowed, 0, 1));
    filter.push_back(BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW));
  }
  filter.push_back(BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS));
  const sock_fprog program{static_cast<unsigned short>(filter.size()), filter.data()};
  prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
  if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) != 0) _exit(3);
}

TEST_F(Waiting, ASteadyHandOffNeitherAllocatesNorCallsTheKernel) {
  auto& finished = shared_with_children<std::atomic<int>>();
  const auto play = [&](const char* from, const char* to) {
    Subscriber subscriber(from, {.spin = patiently});
    Publisher publisher(to);
    ASSERT_TRUE(publisher.wait_for_subscribers(1, patiently));
    const std::vector<TensorSpec> specs{
        {"a name too long for a small string", {8, 8}, dtypes::uint8},
        {"b", {100}, dtypes::float32}};
    const SendOptions options{.frame_id = "a frame too long for a small string"};
    // More at once than the loop below ever has out.
    for (int round = 0; round < 8; ++round) {
      std::vector<Message> held;
      for (int i = 0; i < 6; ++i) {
        Loan loan = publisher.loan(specs, options);
        loan.publish();
        held.insert(held.end(), {loan, next(subscriber)});
      }
    }

    forbid_system_calls();
    allocations = 0;
    for (int i = 0; i < 40; ++i) {
      publisher.loan(specs, options).publish();
      next(subscriber).at(1);
    }
    // A peer's end is no steady state: the other would close its link.
    const auto end = std::chrono::steady_clock::now() + patiently;
    for (++finished; finished < 2 && std::chrono::steady_clock::now() < end;) continue;
    _exit(allocations == 0 ? 0 : 2);
  };
  Child first([&](const Line&) { play("ping", "pong"); });
  Child second([&](const Line&) { play("pong", "ping"); });
  EXPECT_EQ(first.wait(), 0);
  EXPECT_EQ(second.wait(), 0);
}
#endif

}  // namespace
}  // namespace tensorbus::testing
