#pragma once

// Times one-way hand-offs between two processes: from just before the writer asks for a buffer
// until the reader has read the first word of the payload, which holds that starting time.

#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <csignal>
#include <cstdint>
#include <cstdio>
#include <new>
#include <string>
#include <vector>

namespace handoff {

using namespace std::chrono_literals;

inline std::int64_t now_ns() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

/// A `T` that both processes of a later fork see.
template <class T>
T& make_shared_across_fork() {
  return *new (mmap(nullptr, sizeof(T), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0))
      T;
}

/// Keeps this thread on the `nth` processor that it may use, counted from the last.
inline void pin_to(int nth) {
  cpu_set_t allowed;
  sched_getaffinity(0, sizeof allowed, &allowed);
  // Neighbouring numbers are often the two threads of one core.
  if (CPU_COUNT(&allowed) > 2) nth *= 2;
  for (int cpu = CPU_SETSIZE - 1; cpu >= 0; --cpu) {
    if (!CPU_ISSET(cpu, &allowed) || nth-- > 0) continue;
    CPU_ZERO(&allowed);
    CPU_SET(cpu, &allowed);
    sched_setaffinity(0, sizeof allowed, &allowed);
    return;
  }
}

struct Settings {
  /// From the command line: CASE BYTES ROUNDS.
  Settings(int argc, char** argv) {
    if (argc != 4) {
      std::fprintf(stderr, "usage: %s CASE BYTES ROUNDS; `./dev bench handoff` runs it\n", argv[0]);
      _exit(2);
    }
    name = argv[1];
    bytes = std::stoll(argv[2]);
    rounds = std::stoi(argv[3]);
    if (name.ends_with("sleeping")) pause = 200us;
  }
  bool sleeps() const { return name.ends_with("sleeping"); }

  std::string name;
  std::int64_t bytes = 0;
  int rounds = 0;
  /// Between hand-offs, so that the reader is back to spinning, or fast asleep.
  std::chrono::nanoseconds pause = 5us;
  bool is_pinned = true;
};

/// `make_writer()` gives a function that sends a starting time; `make_reader()` one that waits for
/// a message and returns the time it took. Prints each time in ns.
template <class MakeWriter, class MakeReader>
int measure(const Settings& settings, MakeWriter make_writer, MakeReader make_reader) {
  const int warm_up = settings.rounds / 10 + 10;
  const int rounds = warm_up + settings.rounds;
  auto& ready_for = make_shared_across_fork<std::atomic<int>>();
  ready_for = -1;
  const pid_t reader = fork();
  alarm(120);
  if (reader == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    auto receive = make_reader();
    if (settings.is_pinned) pin_to(1);
    std::vector<std::int64_t> times(rounds);
    for (int round = 0; round < rounds; ++round) {
      ready_for = round;
      times[round] = receive();
    }
    for (int round = warm_up; round < rounds; ++round) std::printf("%ld\n", times[round]);
    return 0;
  }

  auto send = make_writer();
  if (settings.is_pinned) pin_to(0);
  for (int round = 0; round < rounds; ++round) {
    while (ready_for < round) continue;
    for (const std::int64_t end = now_ns() + settings.pause.count(); now_ns() < end;) continue;
    send(now_ns());
  }
  int status = 1;
  waitpid(reader, &status, 0);
  return status == 0 ? 0 : 1;
}

}  // namespace handoff
