#pragma once

#include <memory>
#include <vector>

#include "cuda/context.hpp"
#include "cuda/launcher.hpp"

namespace tensorbus::provider::cuda {

class Trials;

class CudaProgram : public Program {
 public:
  CudaProgram(Context& context, const Plan& plan, const Options& options, const Log& log);
  ~CudaProgram() override;

  std::unique_ptr<Instance> instantiate() override;
  std::vector<StepTime> step_times() const override { return step_times_; }

  Context& context() const { return context_; }
  const std::vector<Task>& tasks() const { return tasks_; }
  Overlap overlap() const { return overlap_; }
  std::size_t arena_bytes() const { return arena_bytes_; }
  std::size_t workspace_bytes() const { return workspace_bytes_; }

 private:
  void upload_constants(const Plan& plan);
  Location locate(const Plan& plan, const Tensor& tensor) const;
  void build(const Plan& plan, const Options& options, const Log& log);
  void choose_overlap(Trials& trials, Choices& choices, const std::string& likeness,
                      const Options& options, const Log& log);

  Context& context_;
  std::vector<std::shared_ptr<const MemoryPool::Block>> constants_;  // by buffer
  std::vector<Task> tasks_;
  Overlap overlap_;
  std::size_t arena_bytes_;
  std::size_t workspace_bytes_ = 0;
  std::vector<StepTime> step_times_;
};

}  // namespace tensorbus::provider::cuda
