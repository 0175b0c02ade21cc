#pragma once

#include <cstdint>
#include <limits>
#include <map>
#include <string>
#include <vector>

#include "ros/mcap/records.hpp"

namespace tensorbus::mcap {

/// What is known of a file before its messages are read. It does not grow with their number, unless
/// they are out of order.
struct Survey {
  /// Records whose blocks start in the order of time. A recorded file is one such run.
  struct Run {
    std::uint64_t begin = 0;
    std::uint64_t end = 0;
  };

  std::map<std::uint16_t, Channel> channels;
  /// The metadata records whose names start with "tensorbus".
  std::map<std::string, Metadata, std::less<>> metadata;
  std::vector<Run> runs;
  std::uint64_t start_time = std::numeric_limits<std::uint64_t>::max();
  std::uint64_t end_time = 0;

  /// What a user should be told of the file, each as the rest of a sentence about it.
  std::vector<std::string> remarks;
  /// Messages are lost in another way than by a recording that was cut short.
  bool damaged = false;
};

/// From the file's summary, or else by walking through it. Throws `Error` for what is no MCAP file,
/// with a cause that says what to do.
Survey survey(const File& file, std::size_t chunk_limit = max_chunk_bytes);

}  // namespace tensorbus::mcap
