#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "ros/mcap/survey.hpp"

namespace tensorbus::cli {

/// An MCAP file, or a folder of them as `ros2 bag` writes it.
struct Bag {
  struct Part {
    std::string path;
    mcap::Survey survey;
    /// Added to its log times, so that it starts no earlier than the part before it ends.
    std::uint64_t delay_ns = 0;
  };

  /// Reports what is amiss with each file. Throws `Error` for one that cannot be played at all.
  explicit Bag(const std::string& path);

  std::vector<Part> parts;  // In the order of time.
  std::uint64_t duration_ns = 0;
};

}  // namespace tensorbus::cli
