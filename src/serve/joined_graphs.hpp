#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "memory/graph.hpp"
#include "tensorbus/server.hpp"

namespace tensorbus::detail {

/// CUDA graphs of preprocessing, a model and postprocessing together.
///
/// Frames and decoded results may lie anywhere, since their kernels are repointed. The model's own
/// tensors may not, so there is a graph for each set of their addresses that comes again. There is
/// just one unless the model reads or writes messages itself, and those go round a few slots. Each
/// graph holds scratch memory of the model's, so their number is bounded.
class JoinedGraphs {
 public:
  struct Run {
    std::span<const NamedTensor> inputs, outputs;
    std::size_t jobs = 1;
  };

  JoinedGraphs(Model& model, Stream stream, std::size_t most)
      : model_(model), stream_(std::move(stream)), most_(most) {}

  /// Notes a run that was made without a graph.
  void remember(const Run& run);
  /// The outputs' shapes, if these inputs' have been run before; else null.
  const std::vector<Dims>* output_shapes(std::span<const NamedTensor> inputs);

  /// Queues the run as one launch, or returns false and queues nothing. `before` and `after` may
  /// only call `vision`; what `ahead` queues comes before the launch, but it is called after them.
  bool launch(const Run& run, const std::function<void()>& before,
              const std::function<void()>& after, const std::function<void()>& ahead);

  /// Any thread may call it.
  void add_counts(ServerStats& stats) const;

 private:
  using Key = std::vector<std::int64_t>;
  struct Entry {
    Key key;
    std::unique_ptr<Graph> graph;
    std::uint64_t last_used = 0;
  };

  void describe_shapes(std::span<const NamedTensor> inputs);
  void describe(const Run& run);
  void note_key();
  bool has_room();
  Entry* capture(const Run& run, const std::function<void()>& before,
                 const std::function<void()>& after);

  Model& model_;
  Stream stream_;
  std::size_t most_;
  Key key_;
  std::map<Key, std::vector<Dims>> shapes_;
  std::deque<Key> recent_;  // Of runs without a graph.
  std::vector<Entry> entries_;
  std::uint64_t now_ = 0;  // Counts runs.
  int failures_ = 0;

  // Relaxed: they are only read as figures.
  std::atomic<std::uint64_t> launches_{0}, captures_{0}, captured_runs_{0};
  mutable std::mutex problem_mutex_;
  std::string problem_;
};

}  // namespace tensorbus::detail
