// The threads of one CUDA block, as fibers. Each runs as far as it can before the next one starts,
// so a missing barrier gives a wrong answer every time.
#pragma once

#include <pthread.h>
#include <sys/mman.h>
#include <ucontext.h>

#include <cstddef>
#include <cstdio>
#include <cstdlib>

namespace tensorbus::cuda_on_host {

[[noreturn]] inline void trap(const char* cause) {
  std::fprintf(stderr, "a kernel on the host %s\n", cause);
  std::abort();
}

class Block {
 public:
  static constexpr unsigned most_threads = 1024;

  /// Calls `body` in each thread, and `enter(thread)` whenever another thread gets its turn.
  void run(unsigned count, bool backwards, void (*body)(void*), void* argument,
           void (*enter)(unsigned)) {
    if (count == 0 || count > most_threads) trap("has no threads, or too many");
    count_ = alive_ = count;
    at_barrier_ = 0;
    body_ = body;
    argument_ = argument;
    for (unsigned i = 0; i < count; ++i) threads_[i] = {};
    const unsigned warps = (count + 31) / 32;
    while (alive_ > 0) {
      bool moved = false;
      for (unsigned i = 0; i < warps; ++i) {
        while (run_warp(backwards ? warps - 1 - i : i, backwards, enter)) moved = true;
      }
      if (!moved) trap("waits at a barrier that not all of its threads reach");
    }
  }

  unsigned lane() const { return current_ % 32; }

  /// Returns how many threads voted yes.
  int barrier(bool vote) {
    ++at_barrier_;
    votes_ += vote ? 1 : 0;
    pause(State::at_barrier);
    return counted_votes_;
  }

  /// Waits for the lanes in `mask`. One of them then calls `combine` with each lane's `mine`, or
  /// null for a lane that takes no part.
  template <class T, class Combine>
  void meet(unsigned mask, T& mine, Combine combine) {
    if ((mask >> lane() & 1) == 0) trap("leaves its own lane out of a mask");
    Thread& self = threads_[current_];
    self.offer = &mine;
    self.mask = mask;
    const unsigned first = current_ - lane();
    while (self.offer != nullptr) {
      T* lanes[32] = {};
      if (!gather(first, mask, lanes)) {
        pause(State::at_meeting);
        continue;
      }
      combine(lanes);
      for (unsigned i = 0; i < 32; ++i) {
        if (lanes[i] == nullptr) continue;
        threads_[first + i].offer = nullptr;
        threads_[first + i].state = State::ready;
      }
    }
  }

 private:
  enum class State : unsigned char { ready, at_barrier, at_meeting, done };
  struct Fiber {
    void* registers[5];
    Fiber* next_idle;
  };
  struct Thread {
    State state = State::ready;
    unsigned mask = 0;
    void* offer = nullptr;
    Fiber* fiber = nullptr;
  };

  template <class T>
  bool gather(unsigned first, unsigned mask, T** lanes) const {
    for (unsigned i = 0; i < 32 && first + i < count_; ++i) {
      const Thread& other = threads_[first + i];
      if ((mask >> i & 1) == 0 || other.state == State::done) continue;
      if (other.offer == nullptr || other.mask != mask) return false;
      lanes[i] = static_cast<T*>(other.offer);
    }
    return true;
  }

  bool run_warp(unsigned warp, bool backwards, void (*enter)(unsigned)) {
    bool moved = false;
    for (unsigned i = 0; i < 32; ++i) {
      current_ = warp * 32 + (backwards ? 31 - i : i);
      if (current_ >= count_ || threads_[current_].state != State::ready) continue;
      Thread& thread = threads_[current_];
      if (thread.fiber == nullptr) thread.fiber = take_fiber();
      enter(current_);
      pass(scheduler_, *thread.fiber);
      if (thread.state == State::done) retire(thread, warp);
      if (at_barrier_ > 0 && at_barrier_ == alive_) open_barrier();
      moved = true;
    }
    return moved;
  }

  void retire(Thread& thread, unsigned warp) {
    --alive_;
    thread.fiber->next_idle = idle_;
    idle_ = thread.fiber;
    for (unsigned i = warp * 32; i < warp * 32 + 32 && i < count_; ++i) {
      if (threads_[i].state == State::at_meeting) threads_[i].state = State::ready;
    }
  }

  void open_barrier() {
    for (unsigned i = 0; i < count_; ++i) {
      if (threads_[i].state == State::at_barrier) threads_[i].state = State::ready;
    }
    counted_votes_ = votes_;
    at_barrier_ = votes_ = 0;
  }

  void pause(State state) {
    threads_[current_].state = state;
    pass(*threads_[current_].fiber, scheduler_);
  }

  // swapcontext makes a system call, so it only starts a fiber.
  [[gnu::noinline]] static void jump(Fiber& to) { __builtin_longjmp(to.registers, 1); }
  [[gnu::noinline]] static void pass(Fiber& from, Fiber& to) {
    if (__builtin_setjmp(from.registers) == 0) jump(to);
  }

  static void serve() {
    Block& block = *starting;
    Fiber fiber{};
    block.idle_ = &fiber;
    pass(fiber, block.scheduler_);
    while (true) {
      block.body_(block.argument_);
      block.pause(State::done);
    }
  }

  [[gnu::noinline]] void start_fiber() {
    constexpr std::size_t stack_bytes = std::size_t{256} << 10;
    static ucontext_t context;
    getcontext(&context);
    context.uc_stack.ss_size = stack_bytes;
    context.uc_stack.ss_sp = mmap(nullptr, stack_bytes, PROT_READ | PROT_WRITE,
                                  MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (context.uc_stack.ss_sp == MAP_FAILED) trap("finds no memory for a stack");
    // Stacks that start at one offset in their pages would fight over the same lines of the cache.
    context.uc_stack.ss_size -= std::size_t{320} * (fibers_++ % 64);
    makecontext(&context, serve, 0);
    starting = this;
    if (__builtin_setjmp(scheduler_.registers) == 0) setcontext(&context);
  }

  Fiber* take_fiber() {
    if (idle_ == nullptr) start_fiber();
    Fiber* fiber = idle_;
    idle_ = fiber->next_idle;
    return fiber;
  }

  static inline Block* starting = nullptr;
  Thread threads_[most_threads];
  Fiber scheduler_{};
  Fiber* idle_ = nullptr;
  unsigned fibers_ = 0, count_ = 0, alive_ = 0, current_ = 0, at_barrier_ = 0;
  int votes_ = 0, counted_votes_ = 0;
  void (*body_)(void*) = nullptr;
  void* argument_ = nullptr;
};

inline Block block;
inline pthread_mutex_t one_launch_at_a_time = PTHREAD_MUTEX_INITIALIZER;

}  // namespace tensorbus::cuda_on_host
