#include "tensor/copy_threads.hpp"

#include <pthread.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <charconv>
#include <condition_variable>
#include <csignal>
#include <cstdlib>
#include <memory>
#include <mutex>
#include <thread>

#include "tensor/text.hpp"
#include "tensorbus/error.hpp"

namespace tensorbus::detail {
namespace {

struct Job {
  // Relaxed: the counter only deals out parts; the crew's mutex orders what they wrote.
  void take_parts() {
    for (std::size_t part; (part = next.fetch_add(1, std::memory_order_relaxed)) < parts;) {
      work(part);
    }
  }

  const std::function<void(std::size_t)>& work;
  std::size_t parts;
  std::atomic<std::size_t> next{0};
};

/// Threads that sleep until there is a job. They serve one at a time, and last with the process.
class Crew {
 public:
  /// A forked child gets a new crew, since it has none of its parent's threads.
  static Crew& of_this_process() {
    // Acquire and release: whoever sees the pointer sees the finished object.
    static std::atomic<Crew*> current{nullptr};
    Crew* crew = current.load(std::memory_order_acquire);
    while (!crew || crew->process_ != getpid()) {
      auto fresh = std::make_unique<Crew>();
      fresh->inherited_ = crew;
      if (current.compare_exchange_strong(crew, fresh.get(), std::memory_order_acq_rel)) {
        crew = fresh.release();
      }
    }
    return *crew;
  }

  void run(Job& job, std::size_t helpers) {
    std::unique_lock lock(mutex_);
    if (job_) {
      lock.unlock();
      return job.take_parts();
    }
    while (started_ < helpers && start_thread()) ++started_;
    job_ = &job;
    wanted_ = helpers;
    lock.unlock();
    for (std::size_t woken = 0; woken < helpers; ++woken) job_posted_.notify_one();
    job.take_parts();

    // Whoever still works is about to finish its last part: sooner than a sleeper would wake.
    for (int spin = 0; spin < 200 && working_.load(std::memory_order_relaxed) > 0; ++spin) {
      std::this_thread::yield();
    }
    lock.lock();
    wanted_ = 0;
    job_done_.wait(lock, [&] { return working_ == 0; });
    job_ = nullptr;
  }

 private:
  bool start_thread() {
    // The thread inherits the mask, and so takes none of the application's signals.
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_t thread{};
    const auto body = [](void* crew) -> void* { static_cast<Crew*>(crew)->serve(); };
    const bool started = pthread_create(&thread, nullptr, body, this) == 0;
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
    if (started) pthread_detach(thread);
    return started;
  }

  [[noreturn]] void serve() {
    pthread_setname_np(pthread_self(), "tensorbus-copy");
    std::unique_lock lock(mutex_);
    while (true) {
      job_posted_.wait(lock, [&] { return wanted_ > 0; });
      --wanted_;
      ++working_;
      Job& job = *job_;
      lock.unlock();
      job.take_parts();
      lock.lock();
      if (--working_ == 0) job_done_.notify_one();
    }
  }

  pid_t process_ = getpid();
  Crew* inherited_ = nullptr;  // Kept reachable for leak checkers.
  std::mutex mutex_;
  std::condition_variable job_posted_;
  std::condition_variable job_done_;
  Job* job_ = nullptr;
  std::size_t started_ = 0;
  std::size_t wanted_ = 0;
  std::atomic<std::size_t> working_{0};  // Changed under the mutex; read without it as a hint.
};

}  // namespace

std::size_t copy_thread_limit() {
  constexpr std::size_t most = 64;
  const char* setting = std::getenv("TENSORBUS_COPY_THREADS");
  if (setting && *setting) {
    const std::string_view text = setting;
    std::size_t limit = 0;
    const auto parsed = std::from_chars(text.data(), text.data() + text.size(), limit);
    if (parsed.ptr != text.data() + text.size() || limit < 1 || limit > most) {
      fail<ArgumentError>("TENSORBUS_COPY_THREADS must be from 1 to ", most, ", not ", quote(text));
    }
    return limit;
  }
  // A few cores fill the memory bus; more would only be taken from the application.
  constexpr int enough = 4;
  cpu_set_t cores;
  if (sched_getaffinity(0, sizeof cores, &cores) != 0) return enough;
  return static_cast<std::size_t>(std::min(CPU_COUNT(&cores), enough));
}

void share_among_threads(std::size_t parts, std::size_t threads,
                         const std::function<void(std::size_t)>& work) {
  Job job{work, parts};
  if (std::min(parts, threads) < 2) return job.take_parts();
  Crew::of_this_process().run(job, std::min(parts, threads) - 1);
}

}  // namespace tensorbus::detail
