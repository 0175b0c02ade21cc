#include "cuda/trials.hpp"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <set>

namespace tensorbus::provider::cuda {
namespace {

bool takes_noise(DType dtype) { return is_float(dtype) && dtype != DType::float64; }

/// Of the summed errors over the summed sizes. Rounding stays far below, and a wrong sum far above.
float tolerance_for(const Step& step, bool use_tf32) {
  const auto has = [&](DType dtype) {
    return step.inputs[0].dtype == dtype || step.output.dtype == dtype;
  };
  if (has(DType::bfloat16)) return 2e-2F;
  return has(DType::float16) || use_tf32 ? 5e-3F : 2e-4F;
}

}  // namespace

Trials::Trials(MemoryPool& pool, Compiler& compiler, const Plan& plan, bool early)
    : pool_(pool), compiler_(compiler), plan_(plan), early_(early) {}

Trials::~Trials() { cudaStreamSynchronize(stream_.get()); }

void Trials::finish() { check(cudaStreamSynchronize(stream_.get()), "try a kernel"); }

bool Trials::has_lost_gpu() { return cudaStreamSynchronize(stream_.get()) != cudaSuccess; }

/// Put off, since a plan whose kernels are all known may need no trial.
void Trials::allocate() {
  if (errors_) return;
  arena_ = pool_.zeros(plan_.arena_bytes);
  std::map<std::pair<Place, std::size_t>, std::size_t> sizes;
  for (const Buffer& buffer : plan_.buffers) {
    if (buffer.place != Place::input && buffer.place != Place::output) continue;
    std::size_t& bytes = sizes[{buffer.place, buffer.position}];
    bytes = std::max(bytes, buffer.bytes);
  }
  for (const auto& [which, bytes] : sizes) {
    const auto put = [&, number = which.second, size = bytes](auto& addresses) {
      addresses.resize(number + 1);
      addresses[number] = bound_.emplace_back(pool_.zeros(size)).get();
    };
    which.first == Place::input ? put(inputs_) : put(outputs_);
    if (which.first == Place::output && bytes > 0)
      output_spans_.push_back({outputs_.back(), bytes});
  }
  errors_ = pool_.allocate(sizeof(Comparison));
}

Arguments Trials::arguments_for(const Task& task, std::size_t workspace_bytes) {
  allocate();
  if (counter_bytes + workspace_bytes > workspace_bytes_) {
    finish();
    workspace_ = pool_.zeros(counter_bytes + workspace_bytes);
    workspace_bytes_ = counter_bytes + workspace_bytes;
  }
  Arguments arguments = task.arguments(arena_.get(), {inputs_, outputs_});
  arguments.workspace = reinterpret_cast<char*>(workspace_.get());
  return arguments;
}

Trials::Span Trials::buffer_of(const Step& step, const Task& task, std::size_t slot) {
  const Tensor& view = slot < step.inputs.size() ? step.inputs[slot] : step.output;
  return {static_cast<std::byte*>(arguments_for(task, 0).at[slot]) - view.byte_offset(),
          plan_.buffers[view.buffer].bytes};
}

void Trials::fill(const Span& buffer, DType dtype) {
  compiler_.load(noise_kernel(dtype, buffer.bytes / size_of(dtype)))
      .launch({{buffer.start}}, stream_.get());
}

void Trials::clear(const Span& buffer) {
  check(cudaMemsetAsync(buffer.start, 0, buffer.bytes, stream_.get()), "clear memory");
}

void Trials::prepare_for(const Step& step) {
  compiler_.request(noise_kernel(step.inputs[0].dtype, 1));
  compiler_.request(comparing_kernel(step.output.dtype, 1));
}

void Trials::expect(const Step& step, const Task& task, const Routine& plain) {
  // What an epilogue fetches by must stay a valid offset, as 0 is.
  const bool fetches = std::ranges::count(step.epilogue, Op::fetch, &Term::op) > 0;
  for (std::size_t slot = 0; slot < step.inputs.size(); ++slot) {
    if (task.locations[slot].place == Place::constant) continue;
    const DType dtype = step.inputs[slot].dtype;
    const bool is_noisy = takes_noise(dtype) && (slot < step.operand_count() || !fetches);
    is_noisy ? fill(buffer_of(step, task, slot), dtype) : clear(buffer_of(step, task, slot));
  }
  const Span output = buffer_of(step, task, step.inputs.size());
  fill(output, step.output.dtype);
  run(task, plain);
  expected_.reset();
  expected_ = pool_.allocate(output.bytes);
  check(cudaMemcpyAsync(expected_.get(), output.start, output.bytes, cudaMemcpyDeviceToDevice,
                        stream_.get()),
        "keep a kernel's result");
}

bool Trials::agrees(const Step& step, const Task& task, const Routine& routine, bool use_tf32) {
  const DType dtype = step.output.dtype;
  const Span output = buffer_of(step, task, step.inputs.size());
  if (routine.workspace_bytes > 0) {
    // The run that counts finds the counters as this routine leaves them, and not as another did.
    clear({arguments_for(task, routine.workspace_bytes).workspace, counter_bytes});
    run(task, routine);
  }
  fill(output, dtype);
  run(task, routine);
  Comparison found{};
  clear({errors_.get(), sizeof found});
  compiler_.load(comparing_kernel(dtype, output.bytes / size_of(dtype)))
      .launch({{output.start, expected_.get(), errors_.get()}}, stream_.get());
  check(cudaMemcpyAsync(&found, errors_.get(), sizeof found, cudaMemcpyDeviceToHost, stream_.get()),
        "compare two kernels");
  finish();
  // A few wrong elements, as at the edge of a tile, would not show in the sums.
  const float tolerance = tolerance_for(step, use_tf32);
  return found.errors <= tolerance * found.sizes &&
         found.worst_error <= 5 * tolerance * found.largest_size;
}

void Trials::run(const Task& task, const Routine& routine) {
  routine.queue(arguments_for(task, routine.workspace_bytes), stream_.get());
  finish();
}

// As a graph, since launching one of these kernels takes longer than running it.
double Trials::time_repeats(const Routine& routine, const Arguments& arguments, bool early) {
  constexpr int repeats = 8;
  const CapturedGraph graph = capture([&](cudaStream_t stream) {
    for (int i = 0; i < repeats; ++i) routine.queue(arguments, stream, early && i > 0);
  });
  float best = INFINITY;
  for (int round = 0; round < 3; ++round) {
    // The first launch keeps the GPU busy while the timed one is queued.
    check(cudaGraphLaunch(graph.executable.get(), stream_.get()), "time a kernel");
    check(cudaEventRecord(start_.get(), stream_.get()), "time a kernel");
    check(cudaGraphLaunch(graph.executable.get(), stream_.get()), "time a kernel");
    check(cudaEventRecord(stop_.get(), stream_.get()), "time a kernel");
    check(cudaEventSynchronize(stop_.get()), "time a kernel");
    float milliseconds = 0;
    check(cudaEventElapsedTime(&milliseconds, start_.get(), stop_.get()), "time a kernel");
    best = std::min(best, milliseconds);
    if (milliseconds > 1) break;  // long enough to be sure of
  }
  return best * 1000 / repeats;
}

double Trials::microseconds(const Task& task, const Routine& routine) {
  const Arguments arguments = arguments_for(task, routine.workspace_bytes);
  if (early_ && routine.kernel) {
    try {
      return time_repeats(routine, arguments, true);
    } catch (const std::runtime_error&) {
      finish();  // A driver that cannot capture such launches must not cost us the kernel.
    }
  }
  return time_repeats(routine, arguments, false);
}

void Trials::fill_inputs(const std::vector<Task>& tasks) {
  std::set<std::size_t> filled;
  for (std::size_t i = 0; i < tasks.size(); ++i) {
    const Step& step = plan_.steps[i];
    for (std::size_t slot = 0; slot < step.inputs.size(); ++slot) {
      const Location& location = tasks[i].locations[slot];
      const DType dtype = step.inputs[slot].dtype;
      if (location.place == Place::input && takes_noise(dtype) &&
          filled.insert(location.number).second) {
        fill(buffer_of(step, tasks[i], slot), dtype);
      }
    }
  }
}

std::string Trials::digest_of_outputs() {
  std::string digests;
  for (const Span& output : output_spans_) {
    std::string bytes(output.bytes, '\0');
    check(cudaMemcpyAsync(bytes.data(), output.start, output.bytes, cudaMemcpyDeviceToHost,
                          stream_.get()),
          "read a trial's answer");
    finish();
    digests += digest_of(bytes);
  }
  return digests;
}

Trials::Outcome Trials::run(const std::vector<Task>& tasks, std::size_t workspace_bytes,
                            Overlap overlap, bool timed) {
  using Clock = std::chrono::steady_clock;
  allocate();
  const MemoryPool::Block workspace = pool_.zeros(workspace_bytes);
  Launcher launcher(tasks, overlap, arena_.get(), workspace.get());
  const auto run_once = [&] {
    const Clock::time_point start = Clock::now();
    launcher.replay({inputs_, outputs_}, stream_.get());
    finish();
    return std::chrono::duration<double, std::micro>(Clock::now() - start).count();
  };
  // A step that starts too soon must not find the right values, left by the run before.
  if (arena_) clear({arena_.get(), plan_.arena_bytes});
  for (const Span& output : output_spans_) clear(output);
  fill_inputs(tasks);
  run_once();
  Outcome outcome{digest_of_outputs()};
  if (!timed) return outcome;
  std::vector<double> times;
  for (double spent = 0; times.size() < 3 || (times.size() < 31 && spent < 30'000);)
    spent += times.emplace_back(run_once());
  std::ranges::sort(times);
  outcome.microseconds = times[times.size() / 2];
  return outcome;
}

}  // namespace tensorbus::provider::cuda
