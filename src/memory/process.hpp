#pragma once

// What belongs to one process, and must not pass to a child through fork().

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <string_view>
#include <utility>

namespace tensorbus::detail {

/// Goes up in a forked child, while that has one thread; so every load of it can be relaxed.
extern std::atomic<std::uint32_t> fork_count;

/// Remembers the process that made an object. A forked child must leave an inherited object alone:
/// its locks may be held for ever, and the threads that served it are gone.
class Origin {
 public:
  Origin();
  bool is_inherited() const noexcept {
    return forks_ != fork_count.load(std::memory_order_relaxed);
  }

 private:
  std::uint32_t forks_;
};

/// Keeps fork() waiting while it lives, so that a child finds no half-made state. It may be nested.
class NoFork {
 public:
  NoFork();
  NoFork(const NoFork&) = delete;
  NoFork& operator=(const NoFork&) = delete;
  ~NoFork();
};

/// The process's one `T`, made on first use and again in a forked child. It is never destroyed,
/// since handles may be dropped during exit.
template <class T>
T& per_process() {
  struct Instance {
    Origin origin;
    T value;
    Instance* inherited = nullptr;  // Kept reachable for leak checkers.
  };
  // Acquire and release: whoever sees the pointer sees the finished object.
  static std::atomic<Instance*> current{nullptr};
  Instance* instance = current.load(std::memory_order_acquire);
  if (instance && !instance->origin.is_inherited()) return instance->value;

  const NoFork no_fork;
  instance = current.load(std::memory_order_acquire);
  if (!instance || instance->origin.is_inherited()) {
    Instance* inherited = std::exchange(instance, new Instance);
    instance->inherited = inherited;
    current.store(instance, std::memory_order_release);
  }
  return instance->value;
}

/// Owns a file descriptor. A forked child closes all of them at once: a socket that it kept open
/// would hide its parent's death.
class Descriptor {
 public:
  Descriptor() = default;
  /// Takes over `fd`; a negative one makes an empty descriptor, and leaves `errno` as it is.
  /// To leave no gap for a fork, open it under `NoFork`, or use `open`.
  explicit Descriptor(int fd);
  template <class Open>
  static Descriptor open(Open system_call) {
    const NoFork no_fork;
    return Descriptor(system_call());
  }

  Descriptor(Descriptor&& other) noexcept
      : fd_(std::exchange(other.fd_, -1)), origin_(other.origin_) {}
  Descriptor& operator=(Descriptor other) noexcept {
    std::swap(fd_, other.fd_);
    std::swap(origin_, other.origin_);
    return *this;
  }
  ~Descriptor();

  int get() const { return fd_; }
  explicit operator bool() const { return fd_ >= 0; }

 private:
  int fd_ = -1;
  Origin origin_;
};

/// A forked child gets this shared mapping of `fd` as a private one, so that its writes reach no
/// reader. Call both under `NoFork`, together with the mapping and the unmapping.
void make_private_in_children(void* data, std::size_t size, int fd);
void forget_for_children(void* data);

/// Starts a thread that lasts as long as the process, and takes none of its signals.
void start_thread(const char* name, std::function<void()> body);

/// Throws `Error` with what `errno` says, and what to do about a limit.
[[noreturn]] void fail_system(std::string_view action);

}  // namespace tensorbus::detail
