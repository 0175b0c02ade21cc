#pragma once

#include <map>
#include <mutex>
#include <string>

#include "cuda/compiler.hpp"
#include "cuda/memory_pool.hpp"
#include "cuda/routine.hpp"
#include "cuda/shared_cache.hpp"

namespace tensorbus::provider::cuda {

/// What all programs on one device share.
class Context {
 public:
  explicit Context(int device);
  ~Context();

  /// Each is opened when it is first wanted.
  Library& cudnn();
  Library& cublas();
  /// Sets `exiting` when the process exits. Call it after a plan is loaded.
  void watch_for_exit();

  const int ordinal;
  Target target;
  std::string identity;  // of the GPU, its driver and the libraries
  MemoryPool pool{ordinal};
  SharedCache<std::uint64_t, MemoryPool::Block> constants;

  /// Held while a plan is loaded, so that two do not spoil each other's times. It guards the rest.
  std::mutex loading;
  MemoryPool trial_pool{ordinal};  // emptied after each plan
  Modules modules;
  std::map<std::string, std::string> choices;
  std::string cache_problem;  // the last that was warned of

 private:
  std::unique_ptr<Library> cudnn_;
  std::unique_ptr<Library> cublas_;
  int watched_libraries_ = -1;
};

/// What tuning has settled, in this process or in earlier ones.
class Choices {
 public:
  Choices(Context& context, DiskCache& cache) : context_(context), cache_(cache) {}

  /// Empty if there is none.
  std::string find(const std::string& question) const;
  void store(const std::string& question, const std::string& answer);

 private:
  Context& context_;
  DiskCache& cache_;
};

}  // namespace tensorbus::provider::cuda
