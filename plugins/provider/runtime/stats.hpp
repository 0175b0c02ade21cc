#pragma once

#include <atomic>
#include <cstdint>
#include <string>
#include <vector>

namespace tensorbus::provider {

struct StepTime {
  std::string description;
  double microseconds = 0;
};

/// One session's counters, which clients read by id for as long as this lives.
class Stats {
 public:
  /// An empty id is not listed. Throws if another session has the id.
  explicit Stats(std::string id);
  ~Stats();
  Stats(const Stats&) = delete;
  Stats& operator=(const Stats&) = delete;

  void set_nodes_left(std::vector<std::string> descriptions);
  /// Beyond a limit, the oldest go.
  void add_step_times(const std::vector<StepTime>& times);

  std::atomic<std::uint64_t> runs, replays, captures, plans, bytes_copied, nodes_claimed;

 private:
  std::string id_;
};

}  // namespace tensorbus::provider
