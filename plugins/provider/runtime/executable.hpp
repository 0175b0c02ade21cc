#pragma once

#include <atomic>
#include <list>
#include <memory>
#include <mutex>
#include <vector>

#include "runtime/device.hpp"
#include "runtime/stats.hpp"

namespace tensorbus::provider {

/// What the parts of one session share.
struct Session {
  Device& device;
  const Options options;
  const Log log;
  Stats stats{options.stats_id};
};

/// One loaded plan, and the instances that keep its concurrent runs apart. Any thread may run it.
class Executable {
 public:
  Executable(Session& session, const Plan& plan);

  const std::vector<Dims>& output_shapes() const { return output_shapes_; }
  /// Queues a run on `stream`, and does not wait for it.
  void run(Stream stream, const Addresses& addresses, bool allow_graph);
  /// Whether a graph that the application captured still points into this plan's memory.
  bool is_held();

 private:
  struct Slot {
    std::unique_ptr<Instance> instance;
    bool taken = true;
    std::uint64_t capture =
        0;  // the application's capture that it was last used in, and on which stream
    Stream capture_stream = nullptr;
  };

  Slot& take_slot(Stream stream, std::uint64_t capture);

  Session& session_;
  std::vector<Dims> output_shapes_;
  std::unique_ptr<Program> program_;
  std::atomic<std::size_t> runs_ = 0;
  std::mutex mutex_;
  std::list<Slot> slots_;
};

}  // namespace tensorbus::provider
