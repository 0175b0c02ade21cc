#pragma once

#include <chrono>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "tensorbus/server.hpp"

// What `tensorbus run` says, from its start to its end.

namespace tensorbus::cli {

struct RunningStage {
  std::string path;
  /// Tells a pipeline's stages apart; empty for a lone model.
  std::string name;
  std::vector<std::string> input_topics;
  Server server;
};

/// A camera that sends the wrong thing does so many times a second: one line a second is enough.
class RejectionLog {
 public:
  explicit RejectionLog(std::string stage) : stage_(std::move(stage)) {}
  void operator()(const Rejection& rejection);

 private:
  std::string stage_;
  std::string last_reason_;
  std::chrono::steady_clock::time_point last_time_;
  std::uint64_t unshown_ = 0;
};

void announce(const RunningStage& stage);
/// Each is empty unless that has happened.
std::string note_of_silence(std::span<const RunningStage> stages);
std::string note_of_drops(std::span<const RunningStage> stages);
/// Counts and times on standard error, and with `json` on standard output too.
void summarise(std::span<const RunningStage> stages, bool json);

}  // namespace tensorbus::cli
