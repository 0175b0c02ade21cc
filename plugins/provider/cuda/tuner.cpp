#include "cuda/tuner.hpp"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <mutex>
#include <optional>

#include "cuda/capture.hpp"
#include "cuda/own_kernel.hpp"

namespace tensorbus::provider::cuda {
namespace {

using detail::concat;

constexpr int most_fused = 12;
constexpr int most_unfused = 4;
/// A routine that needs more is taken only if there is no other.
constexpr std::size_t generous_workspace = std::size_t{256} << 20;

/// Equal for steps that one routine can serve.
std::string problem_of(const Step& step, const Options& options) {
  const Epilogue& epilogue = *step.epilogue();
  std::string text = concat(
      step.work.index(), options.use_tf32, options.time_kernels, epilogue.bias, epilogue.residual,
      epilogue.relu, to_string(step.inputs[0]), to_string(step.inputs[1]), to_string(step.output));
  if (const auto* product = std::get_if<MatMul>(&step.work))
    return concat(text, std::hexfloat, product->alpha);
  const Window& window = std::get<Convolution>(step.work).window;
  for (const Window::Pair& pair : {window.stride, window.dilation, window.pad_before}) {
    text += to_string(Dims(pair.begin(), pair.end()));
  }
  return text;
}

Step without_epilogue(Step step) {
  *step.epilogue() = {};
  step.inputs.resize(2);
  return step;
}

/// A routine for the bare product, followed by our own kernel for the step's epilogue.
Routine with_own_epilogue(Routine bare, const Step& step) {
  const std::size_t output = step.inputs.size();
  const auto queue = [product = std::move(bare.queue), epilogue = OwnKernel(step.epilogue_step()),
                      output](const Pointers& pointers, void* workspace, cudaStream_t stream) {
    product({{pointers.at[0], pointers.at[1], pointers.at[output]}}, workspace, stream);
    Pointers rest{{pointers.at[output]}};
    std::copy(pointers.at + 2, pointers.at + output + 1, rest.at + 1);
    epilogue.launch(rest, stream);
  };
  return {bare.name + ", then the epilogue", bare.workspace_bytes, queue};
}

}  // namespace

Tuner::~Tuner() {
  // Closing either library waits for the whole device.
  const std::lock_guard gate(capture_gate());
  convolutions_.reset();
  matrix_products_.reset();
}

Library& Tuner::library_for(const Step& step) {
  const bool convolves = std::holds_alternative<Convolution>(step.work);
  std::unique_ptr<Library>& library = convolves ? convolutions_ : matrix_products_;
  if (!library) library = convolves ? open_convolutions() : open_matrix_products();
  return *library;
}

float Tuner::try_out(const Routine& routine, const Pointers& scratch, bool timed) {
  const MemoryPool::Block workspace = pool_.allocate(routine.workspace_bytes);
  routine.queue(scratch, workspace.get(), stream_.get());
  check(cudaStreamSynchronize(stream_.get()), "try a kernel");
  if (!timed) return 0;
  // As a graph, since launching one of these kernels takes longer than running it.
  constexpr int repeats = 4;
  const CapturedGraph graph = capture([&](cudaStream_t stream) {
    for (int i = 0; i < repeats; ++i) routine.queue(scratch, workspace.get(), stream);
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

Routine Tuner::search(const Step& step, const Pointers& scratch, const Options& options,
                      const Log& log) {
  std::optional<Routine> best;
  float best_time = INFINITY;
  std::string failure = "none is offered for these types and shapes";
  std::string tried;
  int wanted = 0;
  const auto consider = [&](Routine routine) {
    if (best && routine.workspace_bytes > generous_workspace) return true;
    try {
      const float time = try_out(routine, scratch, options.time_kernels);
      tried += concat(tried.empty() ? "" : "; ", routine.name, ": ", std::round(time * 10) / 10);
      if (time < best_time) best = std::move(routine);
      best_time = std::min(best_time, time);
    } catch (const std::runtime_error& error) {
      failure = error.what();
      check(cudaStreamSynchronize(stream_.get()), "try a kernel");  // throws if the GPU is lost
      return true;
    }
    return options.time_kernels && --wanted > 0;
  };

  Library& library = library_for(step);
  wanted = most_fused;
  library.offer(step, options.use_tf32, consider);
  if (!step.epilogue()->empty() && (options.time_kernels || !best)) {
    wanted = best ? most_unfused : most_fused;
    library.offer(without_epilogue(step), options.use_tf32,
                  [&](Routine bare) { return consider(with_own_epilogue(std::move(bare), step)); });
  }
  if (!best)
    detail::fail<std::runtime_error>("no kernel works for ", to_string(step), ": ", failure);
  if (options.time_kernels) log(concat("microseconds for ", to_string(step), ": ", tried));
  return std::move(*best);
}

std::shared_ptr<const Routine> Tuner::choose(const Step& step, const Pointers& scratch,
                                             const Options& options, const Log& log) {
  return chosen_.get(problem_of(step, options), [&] {
    Routine routine = search(step, scratch, options, log);
    // Exit handlers run newest first. This one must run before those of the libraries, whose parts
    // are loaded during the first search.
    static const bool registered = std::atexit([] { exiting = true; }) == 0;
    static_cast<void>(registered);
    return routine;
  });
}

}  // namespace tensorbus::provider::cuda
