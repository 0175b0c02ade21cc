#include "memory/process.hpp"

#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <mutex>
#include <system_error>
#include <thread>
#include <unordered_map>
#include <unordered_set>

#include "tensor/text.hpp"
#include "tensorbus/error.hpp"

namespace tensorbus::detail {

std::atomic<std::uint32_t> fork_count{0};

namespace {

struct Mapping {
  std::size_t size;
  int fd;
};

struct Resources {
  std::mutex mutex;
  std::unordered_set<int> descriptors;
  std::unordered_map<void*, Mapping> mappings;
};

Resources& resources();

// Counted by hand: a recursive mutex knows its owner by a thread id, which a child does not share.
thread_local int nesting = 0;

void hold_off_fork() {
  if (nesting++ == 0) resources().mutex.lock();
}

void allow_fork() {
  if (--nesting == 0) resources().mutex.unlock();
}

void disown_in_child() {
  Resources& owned = resources();
  fork_count.fetch_add(1, std::memory_order_relaxed);
  for (const auto& [data, mapping] : owned.mappings) {
    if (mmap(data, mapping.size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE,
             mapping.fd, 0) == MAP_FAILED) {
      mprotect(data, mapping.size, PROT_READ);
    }
  }
  for (const int fd : owned.descriptors) close(fd);
  owned.mappings.clear();
  owned.descriptors.clear();
  allow_fork();
}

Resources& resources() {
  static Resources* const owned = [] {
    pthread_atfork(hold_off_fork, allow_fork, disown_in_child);
    return new Resources;
  }();
  return *owned;
}

// Forks are counted from the start, before anything can record its origin.
[[gnu::constructor]] void watch_forks() { resources(); }

}  // namespace

Origin::Origin() : forks_(fork_count.load(std::memory_order_relaxed)) {}

NoFork::NoFork() { hold_off_fork(); }
NoFork::~NoFork() { allow_fork(); }

Descriptor::Descriptor(int fd) : fd_(fd) {
  if (fd < 0) return;
  const NoFork no_fork;
  resources().descriptors.insert(fd);
}

Descriptor::~Descriptor() {
  if (fd_ < 0 || origin_.is_inherited()) return;
  const int cause = errno;
  const NoFork no_fork;
  resources().descriptors.erase(fd_);
  close(fd_);
  errno = cause;
}

void make_private_in_children(void* data, std::size_t size, int fd) {
  resources().mappings.emplace(data, Mapping{size, fd});
}

void forget_for_children(void* data) { resources().mappings.erase(data); }

void start_thread(const char* name, std::function<void()> body) {
  // A thread inherits its maker's mask, so blocking around its creation leaves no gap.
  struct SignalsBlocked {
    SignalsBlocked() {
      sigset_t all;
      sigfillset(&all);
      pthread_sigmask(SIG_SETMASK, &all, &before);
    }
    ~SignalsBlocked() { pthread_sigmask(SIG_SETMASK, &before, nullptr); }
    sigset_t before{};
  } const blocked;
  try {
    std::thread([name, body = std::move(body)] {
      pthread_setname_np(pthread_self(), name);
      body();
    }).detach();
  } catch (const std::system_error& error) {
    fail<Error>("cannot start the thread ", name, ": ", error.what());
  }
}

void fail_system(std::string_view action) {
  const int cause = errno;
  const std::string text = concat("cannot ", action, ": ", std::system_category().message(cause));
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  if (cause == EMFILE) {
    fail<Error>(text, ". This process is at its limit of ", limit.rlim_cur,
                " file descriptors; raise it with `ulimit -n`");
  }
  if (cause == ETOOMANYREFS) {
    fail<Error>(text, ". More than ", limit.rlim_cur,
                " of this user's file descriptors wait in the ",
                "sockets of stopped processes; resume or end those that `tensorbus top` shows as ",
                "giving no answer, or raise `ulimit -n`");
  }
  throw Error(text);
}

}  // namespace tensorbus::detail
