#include "cli/interrupt.hpp"

#include <condition_variable>
#include <csignal>
#include <cstdlib>
#include <mutex>
#include <thread>

namespace tensorbus::cli {
namespace {

// A command that is stuck, in a write to a full pipe say, is ended after this long.
constexpr timespec patience{.tv_sec = 5};

struct State {
  std::mutex mutex;
  std::condition_variable changed;
  std::function<void()> stop;
  bool interrupted = false;
};

// Never destroyed: the watching thread outlives `main`.
State& state() {
  static auto* const state = new State;
  return *state;
}

void stop_command() {
  const std::lock_guard lock(state().mutex);
  if (!state().stop) std::_Exit(EXIT_SUCCESS);
  state().interrupted = true;
  state().changed.notify_all();
  state().stop();
}

}  // namespace

void watch_signals() {
  std::signal(SIGPIPE, SIG_IGN);
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGINT);
  sigaddset(&signals, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  std::thread([signals] {
    int number = 0;
    sigwait(&signals, &number);
    std::thread(stop_command).detach();
    // Programs such as `timeout` signal both the process and its group: that counts once.
    std::this_thread::sleep_for(std::chrono::milliseconds(200));
    constexpr timespec at_once{};
    while (sigtimedwait(&signals, nullptr, &at_once) > 0) continue;
    sigtimedwait(&signals, nullptr, &patience);
    std::_Exit(EXIT_FAILURE);
  }).detach();
}

OnInterrupt::OnInterrupt(std::function<void()> stop) {
  const std::lock_guard lock(state().mutex);
  state().stop = std::move(stop);
}

OnInterrupt::~OnInterrupt() {
  const std::lock_guard lock(state().mutex);
  state().stop = [] {};  // The command is on its way out, and may finish.
}

bool sleep_until(std::chrono::steady_clock::time_point time) {
  std::unique_lock lock(state().mutex);
  return !state().changed.wait_until(lock, time, [] { return state().interrupted; });
}

}  // namespace tensorbus::cli
