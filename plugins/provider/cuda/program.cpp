#include "cuda/program.hpp"

#include <algorithm>

#include "cuda/scope.hpp"

namespace tensorbus::provider::cuda {

bool CudaProgram::Task::touches_bound_memory() const {
  return std::ranges::any_of(locations, [](const Location& location) {
    return location.place == Place::input || location.place == Place::output;
  });
}

Pointers CudaProgram::Task::pointers(std::byte* arena, const Addresses& addresses) const {
  Pointers result{};
  for (std::size_t i = 0; i < locations.size(); ++i) {
    const auto& [place, offset, number, constant] = locations[i];
    const void* start = place == Place::arena ? arena : constant;
    if (place == Place::input) start = addresses.inputs[number];
    if (place == Place::output) start = addresses.outputs[number];
    result.at[i] = static_cast<std::byte*>(const_cast<void*>(start)) + offset;
  }
  return result;
}

CudaProgram::CudaProgram(Context& context, const Plan& plan, const Options& options, const Log& log)
    : context_(context), arena_bytes_(plan.arena_bytes) {
  // Tuning runs on memory of its own, so it neither reads nor advances anything of the caller's.
  const MemoryPool::Block scratch = context.pool.zeros(arena_bytes_);
  for (const Step& step : plan.steps) {
    Task& task = tasks_.emplace_back();
    for (const Tensor& input : step.inputs) task.locations.push_back(locate(plan, input));
    task.locations.push_back(locate(plan, step.output));
    if (step.epilogue() == nullptr) {
      task.kernel.emplace(step);
      continue;
    }
    task.routine = context.tuner.choose(step, task.pointers(scratch.get(), {}), options, log);
    workspace_bytes_ = std::max(workspace_bytes_, task.routine->workspace_bytes);
  }
}

CudaProgram::~CudaProgram() {
  const Scope scope(context_.ordinal);
  tasks_.clear();
}

CudaProgram::Location CudaProgram::locate(const Plan& plan, const Tensor& tensor) {
  const Buffer& buffer = plan.buffers[tensor.buffer];
  Location location{buffer.place, tensor.byte_offset(), buffer.position, nullptr};
  if (buffer.place == Place::arena) location.offset += buffer.position;
  if (buffer.place == Place::constant) {
    constants_.push_back(context_.constants.get(
        buffer.packed_id(), [&] { return context_.pool.upload(buffer.pack()); }));
    location.constant = constants_.back()->get();
  }
  return location;
}

}  // namespace tensorbus::provider::cuda
