#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>

#include "tensorbus/topics.hpp"

namespace tensorbus::detail {

/// A subscriber's own histogram, cheap enough to keep for every message.
class LatencyCounts {
 public:
  static constexpr std::size_t buckets = 160;  // Up to half an hour.

  void add(std::int64_t ns) {
    // Negative if the clock was set back.
    const auto time = static_cast<std::uint64_t>(std::max<std::int64_t>(ns, 4));
    const std::size_t shift = std::bit_width(time) - 3;
    ++counts_[std::min(shift * 4 + (time >> shift), buckets - 1)];
  }
  /// The middle of the times that fall into `bucket`.
  static double middle_of(std::size_t bucket);

  LatencyHistogram histogram() const { return {{counts_.begin(), counts_.end()}}; }

 private:
  std::array<std::uint64_t, buckets> counts_{};
};

}  // namespace tensorbus::detail
