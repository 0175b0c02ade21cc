#pragma once

#include <string>
#include <vector>

#include "cuda/context.hpp"
#include "cuda/launcher.hpp"

namespace tensorbus::provider::cuda {

/// Checks and times routines for one plan. It has memory and a stream of its own, so it neither
/// reads nor advances anything of the caller's. A routine that fails makes it throw.
class Trials {
 public:
  /// `early` times routines as they would run with programmatic dependent launch.
  Trials(MemoryPool& pool, Compiler& compiler, const Plan& plan, bool early);
  /// Waits for its stream.
  ~Trials();

  /// Asks the compiler for what `expect` and `agrees` will need.
  void prepare_for(const Step& step);
  /// Fills the step's inputs with noise, and keeps what `plain` makes of them.
  void expect(const Step& step, const Task& task, const Routine& plain);
  /// Whether the routine gives the same, and writes nothing else in the output's buffer.
  bool agrees(const Step& step, const Task& task, const Routine& routine, bool use_tf32);

  void run(const Task& task, const Routine& routine);
  double microseconds(const Task& task, const Routine& routine);

  struct Outcome {
    std::string digest;       // of the outputs, for inputs of noise
    double microseconds = 0;  // from the launch until the host sees the end; 0 unless `timed`
  };
  /// Runs the whole plan as a graph.
  Outcome run(const std::vector<Task>& tasks, std::size_t workspace_bytes, Overlap overlap,
              bool timed);
  /// Whether a failure, such as a wild access, has left the GPU unusable for this process.
  bool has_lost_gpu();

 private:
  struct Span {
    void* start;
    std::size_t bytes;
  };

  void finish();
  void allocate();
  Arguments arguments_for(const Task& task, std::size_t workspace_bytes);
  Span buffer_of(const Step& step, const Task& task, std::size_t slot);
  void fill(const Span& buffer, DType dtype);
  void clear(const Span& buffer);
  void fill_inputs(const std::vector<Task>& tasks);
  std::string digest_of_outputs();
  double time_repeats(const Routine& routine, const Arguments& arguments, bool early);

  MemoryPool& pool_;
  Compiler& compiler_;
  const Plan& plan_;
  bool early_;
  OwnedStream stream_ = make_stream();
  OwnedEvent start_ = make_event(cudaEventDefault);
  OwnedEvent stop_ = make_event(cudaEventDefault);
  MemoryPool::Block arena_, workspace_, expected_, errors_;
  std::size_t workspace_bytes_ = 0;
  std::vector<MemoryPool::Block> bound_;
  std::vector<const void*> inputs_;
  std::vector<void*> outputs_;
  std::vector<Span> output_spans_;
};

}  // namespace tensorbus::provider::cuda
