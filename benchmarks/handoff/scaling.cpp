// What more subscribers, or more topics, cost: `bench_handoff_scaling subscribers|topics N ROUNDS`.
// Prints the memory and descriptors that they add to both processes, and then each round's time in
// ns: the writer's for sending to all, plus the reader's for taking from all.

#include <filesystem>
#include <fstream>

#include "harness.hpp"
#include "tensorbus/publisher.hpp"
#include "tensorbus/subscriber.hpp"

namespace {

namespace tb = tensorbus;
using namespace handoff;

struct Shared {
  std::atomic<int> sent{-1};
  std::atomic<int> taken{-1};
  std::atomic<std::int64_t> reader_ns{0};
  std::atomic<std::int64_t> bytes{0};
  std::atomic<std::int64_t> descriptors{0};
};

// Adds this process's data and shared memory, and its descriptors, `sign` times.
void count_resources(Shared& shared, std::int64_t sign) {
  std::ifstream memory("/proc/self/smaps_rollup");
  for (std::string line; std::getline(memory, line);) {
    if (!line.starts_with("Anonymous:") && !line.starts_with("Pss_Shmem:")) continue;
    shared.bytes += sign * 1024 * std::stoll(line.substr(line.find(':') + 1));
  }
  shared.descriptors +=
      sign * std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
}

}  // namespace

int main(int argc, char** argv) {
  const Settings settings(argc, argv);
  const std::int64_t count = settings.bytes;
  const std::int64_t topics = settings.name == "topics" ? count : 1;
  const int rounds = settings.rounds + 10;
  auto& shared = make_shared_across_fork<Shared>();
  const pid_t reader = fork();
  alarm(120);
  count_resources(shared, -1);

  if (reader == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    std::vector<tb::Subscriber> subscribers;
    subscribers.reserve(count);
    for (std::int64_t i = 0; i < count; ++i) subscribers.emplace_back(std::to_string(i % topics));
    pin_to(1);
    for (int round = 0; round < rounds; ++round) {
      while (shared.sent < round) continue;
      const std::int64_t start = now_ns();
      for (tb::Subscriber& subscriber : subscribers) subscriber.receive();
      shared.reader_ns = now_ns() - start;
      shared.taken = round;
    }
    count_resources(shared, 1);
    while (shared.sent < rounds) continue;
    return 0;
  }

  std::vector<tb::Publisher> publishers;
  publishers.reserve(topics);
  for (std::int64_t i = 0; i < topics; ++i) {
    publishers.emplace_back(std::to_string(i)).wait_for_subscribers(count / topics);
  }
  pin_to(0);
  std::vector<std::int64_t> times(rounds);
  for (int round = 0; round < rounds; ++round) {
    const std::int64_t start = now_ns();
    for (tb::Publisher& publisher : publishers) publisher.loan({64}, tb::dtypes::uint8).publish();
    const std::int64_t writer_ns = now_ns() - start;
    shared.sent = round;
    while (shared.taken < round) continue;
    times[round] = writer_ns + shared.reader_ns;
  }
  count_resources(shared, 1);
  shared.sent = rounds;
  waitpid(reader, nullptr, 0);
  std::printf("%ld\n%ld\n", shared.bytes.load(), shared.descriptors.load());
  for (int round = 10; round < rounds; ++round) std::printf("%ld\n", times[round]);
}
