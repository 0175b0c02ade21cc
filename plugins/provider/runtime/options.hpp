#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <string>

#include "planner/dtype.hpp"

namespace tensorbus::provider {

/// A `cudaStream_t`.
using Stream = void*;

/// The provider options of tensorbus_provider.h.
struct Options {
  std::optional<int> device_id;
  bool graphs = false;
  std::size_t warm_up_runs = 2;
  std::optional<Stream> stream;
  bool use_tf32 = true;
  bool time_kernels = true;
  DType precision = DType::float32;
  std::size_t max_cached_plans = 16;
  std::string stats_id;
  bool profile = false;
  bool prefer_libraries = false;
  std::optional<std::string> cache_dir;
  /// Timing settles those that are not set.
  std::optional<bool> parallel_branches, dependent_launch, prefetch_weights;
};

/// Throws std::invalid_argument on an unknown key or a wrong value.
Options parse_options(const std::map<std::string, std::string>& entries);

Stream parse_stream(const std::string& text);

}  // namespace tensorbus::provider
