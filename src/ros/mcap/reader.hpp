#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "ros/mcap/survey.hpp"

namespace tensorbus::mcap {

struct Message {
  std::uint16_t channel = 0;
  std::uint64_t log_time = 0;
  Bytes data;
};

/// Gives a file's messages in the order of their log times, and of the file where those are equal.
/// It holds only the chunks that overlap in time: one, in a recorded file.
class Reader {
 public:
  /// Once the chunks held have this many bytes, they are finished first, whatever the order.
  static constexpr std::size_t max_held_bytes = std::size_t{256} << 20;

  Reader(const File& file, const Survey& survey, std::size_t chunk_limit = max_chunk_bytes);

  /// Nothing at the end. The data is valid until the next call.
  /// Throws `Damaged`, once, for each chunk that cannot be read. The next call goes on after it.
  std::optional<Message> next();

 private:
  using Turn = std::pair<std::uint64_t, std::uint64_t>;  // A log time, and an offset in the file.

  struct Held {
    Buffer records;
    std::vector<Message> messages;  // The next one is last.
    std::size_t bytes = 0;
  };

  void queue_next_block(Survey::Run run);
  void load(std::uint64_t offset);

  const File& file_;
  std::size_t chunk_limit_;
  std::vector<Survey::Run> unqueued_;
  std::multimap<Turn, Survey::Run> waiting_;  // The next block of each run, and the rest of it.
  std::multimap<Turn, Held> held_;
  std::size_t held_bytes_ = 0;
  Buffer last_given_;
};

}  // namespace tensorbus::mcap
