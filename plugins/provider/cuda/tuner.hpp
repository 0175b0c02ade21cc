#pragma once

#include <memory>
#include <string>

#include "cuda/memory_pool.hpp"
#include "cuda/routine.hpp"
#include "cuda/shared_cache.hpp"
#include "runtime/device.hpp"

namespace tensorbus::provider::cuda {

/// Chooses the routine for each convolution and matrix product, one step at a time on a device.
class Tuner {
 public:
  explicit Tuner(MemoryPool& pool) : pool_(pool) {}
  ~Tuner();

  /// Tries routines on `scratch`, whose output it overwrites. Throws if none works.
  std::shared_ptr<const Routine> choose(const Step& step, const Pointers& scratch,
                                        const Options& options, const Log& log);

 private:
  Routine search(const Step& step, const Pointers& scratch, const Options& options, const Log& log);
  Library& library_for(const Step& step);
  /// Runs it once, and if `timed` returns its microseconds.
  float try_out(const Routine& routine, const Pointers& scratch, bool timed);

  MemoryPool& pool_;
  OwnedStream stream_ = make_stream();
  OwnedEvent start_ = make_event(cudaEventDefault);
  OwnedEvent stop_ = make_event(cudaEventDefault);
  std::unique_ptr<Library> convolutions_;
  std::unique_ptr<Library> matrix_products_;
  SharedCache<std::string, Routine> chosen_;  // its lock guards the members above
};

}  // namespace tensorbus::provider::cuda
