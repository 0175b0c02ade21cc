#pragma once

#include <memory>
#include <vector>

#include "planner/plan.hpp"

namespace tensorbus::provider {

/// Large constants are computed only when a device asks for them, which it does not if an earlier
/// plan has left it one with the same id.
struct Recipe {
  std::uint64_t id = 0;
  std::size_t bytes = 0;
  /// The bytes themselves, or else null.
  std::shared_ptr<const Constant> stored;
  /// They write buffer 0, which starts as zeros. Their buffer i + 1 is `sources[i]`.
  std::vector<Step> steps;
  std::vector<std::shared_ptr<const Recipe>> sources;

  static std::shared_ptr<const Recipe> of(std::shared_ptr<const Constant> values);
  /// For the buffer that `steps` write. All that they read is constant.
  static std::shared_ptr<const Recipe> of(const Plan& plan, std::vector<Step> steps);
};

}  // namespace tensorbus::provider
