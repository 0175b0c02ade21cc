#pragma once

#include <deque>
#include <future>
#include <map>
#include <mutex>
#include <thread>
#include <vector>

#include "cuda/own_kernel.hpp"
#include "runtime/disk_cache.hpp"

namespace tensorbus::provider::cuda {

/// The kernels that are loaded on one device, by their source. One thread uses it at a time.
class Modules {
 public:
  ~Modules();

  std::shared_ptr<const Module> find(const std::string& source);
  void add(const std::string& source, std::shared_ptr<const Module> module);
  /// Unloading waits for the whole device, so it is put off until many are unused.
  void limit();

 private:
  struct Entry {
    std::shared_ptr<const Module> module;
    std::uint64_t last_use;
  };
  std::map<std::string, Entry> entries_;
  std::uint64_t uses_ = 0;
};

/// The processors that this thread may run on.
std::size_t usable_cores();

/// Compiles the kernels of one plan on all cores, while its own thread goes on with the GPU.
class Compiler {
 public:
  Compiler(Modules& modules, DiskCache& cache, int capability);
  /// Drops what has not been started.
  ~Compiler();

  /// Kernels are compiled in the order of these calls.
  void request(const Kernel& kernel);
  /// Waits for it, and loads it.
  OwnKernel load(const Kernel& kernel);

  /// How many were neither loaded nor in the cache.
  std::size_t compiled() const { return compiled_; }

 private:
  void work();

  Modules& modules_;
  DiskCache& cache_;
  int capability_;
  std::string identity_;
  std::map<std::string, std::shared_future<std::string>> images_;
  std::size_t compiled_ = 0;

  std::mutex mutex_;  // guards the next two
  std::deque<std::packaged_task<std::string()>> queue_;
  std::size_t working_ = 0;
  std::vector<std::jthread> workers_;
};

}  // namespace tensorbus::provider::cuda
