#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "serve/decoder.hpp"
#include "serve/feeder.hpp"
#include "serve/joined_graphs.hpp"
#include "serve/outlets.hpp"
#include "serve/stage_clock.hpp"

namespace tensorbus::detail {

/// One run of a server: from its jobs' inputs, through the model, to their results.
class Engine {
 public:
  /// Throws `ArgumentError` if the options do not suit the model, and `Error` if no message can
  /// carry the results. It keeps references to `model` and `clock`.
  Engine(Model& model, const ServerOptions& options, Stream stream, StageClock& clock);

  const Feeder& feeder() const { return feeder_; }
  /// Fills the jobs' results, which are finished when it returns. The feeder has admitted them.
  void run(std::span<Job> jobs, Outlets& outlets);
  void add_counts(ServerStats& stats) const;

 private:
  void choose_outputs(const ServerOptions& options);
  void run_in_steps();
  bool run_as_graph();
  Tensor place_output(std::size_t port, const Dims& shape);
  Tensor rows_of(std::size_t port, std::size_t job) const;
  void arrange_decoding();
  void decode();
  void collect();
  void let_go();

  Model& model_;
  Stream stream_;
  StageClock& clock_;
  State state_;
  Feeder feeder_;
  std::unique_ptr<Decoder> decoder_;
  std::vector<std::size_t> decoded_, published_;  // Outputs.
  std::optional<JoinedGraphs> graphs_;
  std::vector<std::vector<Tensor>> kept_;  // For each output, memory that no message takes along.

  // The run in progress.
  std::span<Job> jobs_;
  Outlets* outlets_ = nullptr;
  std::vector<NamedTensor> inputs_, outputs_;
  std::vector<Decoder::Task> tasks_;
};

}  // namespace tensorbus::detail
