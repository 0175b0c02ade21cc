#include "cuda/program.hpp"

#include <tensorbus_provider.h>

#include <algorithm>
#include <cmath>
#include <deque>
#include <future>
#include <set>
#include <utility>

#include "cuda/scope.hpp"
#include "cuda/tuner.hpp"

namespace tensorbus::provider::cuda {
namespace {

using detail::concat;

bool can_launch_early(const Target& target) { return target.capability >= 90; }

}  // namespace

CudaProgram::CudaProgram(Context& context, const Plan& plan, const Options& options, const Log& log)
    : context_(context), arena_bytes_(plan.arena_bytes) {
  const std::lock_guard lock(context.loading);
  const auto trim = [](MemoryPool* pool) { pool->trim(); };
  const std::unique_ptr<MemoryPool, decltype(trim)> trial_memory(&context.trial_pool);
  context.modules.limit();
  build(plan, options, log);
  context.watch_for_exit();
}

CudaProgram::~CudaProgram() {
  const Scope scope(context_.ordinal);
  tasks_.clear();
}

void CudaProgram::build(const Plan& plan, const Options& options, const Log& log) {
  DiskCache cache(options.cache_dir);
  Choices choices(context_, cache);
  Compiler compiler(context_.modules, cache, context_.target.capability);
  Trials trials(context_.trial_pool, compiler, plan,
                can_launch_early(context_.target) && options.dependent_launch.value_or(true));
  Tuner tuner(context_, compiler, trials, choices, plan, options, log);
  upload_constants(plan);
  for (const Step& step : plan.steps) {
    Task& task = tasks_.emplace_back();
    for (const Tensor& input : step.inputs) task.locations.push_back(locate(plan, input));
    task.locations.push_back(locate(plan, step.output));
    task.after = step.after;
  }
  for (std::size_t i = 0; i < tasks_.size(); ++i) tasks_[i].routine = tuner.choose(i, tasks_[i]);
  workspace_bytes_ = place_workspaces(tasks_);
  plan_prefetches(tasks_, plan);
  if (tasks_.size() > 1) choose_overlap(trials, choices, tuner.likeness(), options, log);

  for (std::size_t i = 0; options.profile && i < tasks_.size(); ++i) {
    // In order, so that each finds valid offsets where it reads any.
    const Routine& routine = *tasks_[i].routine;
    step_times_.push_back({concat(to_string(plan.steps[i]), ": ", routine.name),
                           trials.microseconds(tasks_[i], routine)});
  }
  log.note(
      concat("compiled ", compiler.compiled(), " kernels, and tuned ", tuner.searches(), " steps"));
  const std::string problem = cache.problem();
  if (!problem.empty() && std::exchange(context_.cache_problem, problem) != problem)
    log.warn(problem);
}

// Each way that the options leave open is tried in turn, and kept if the whole plan gains by it
// and no bit of its answer changes.
void CudaProgram::choose_overlap(Trials& trials, Choices& choices, const std::string& likeness,
                                 const Options& options, const Log& log) {
  bool has_branches = false;
  for (std::size_t i = 1; i < tasks_.size(); ++i)
    has_branches |= std::ranges::count(tasks_[i].after, i - 1) == 0;
  const bool is_hopper = can_launch_early(context_.target);
  const struct {
    const char* name;
    bool Overlap::* member;
    std::optional<bool> wish;
  } ways[] = {{TENSORBUS_PROVIDER_DEPENDENT_LAUNCH, &Overlap::early,
               is_hopper ? options.dependent_launch : false},
              {TENSORBUS_PROVIDER_PARALLEL_BRANCHES, &Overlap::branches,
               has_branches ? options.parallel_branches : false},
              {TENSORBUS_PROVIDER_PREFETCH_WEIGHTS, &Overlap::prefetch,
               is_hopper ? options.prefetch_weights : false}};

  std::string question = concat("overlap of ", likeness, options.time_kernels);
  for (const auto& way : ways) {
    overlap_.*way.member = way.wish.value_or(false);
    question += !way.wish ? '?' : *way.wish ? '1' : '0';
  }
  if (std::ranges::all_of(ways, [](const auto& way) { return way.wish.has_value(); })) return;
  std::string answer = choices.find(question);
  if (answer.size() == std::size(ways)) {
    for (std::size_t i = 0; i < answer.size(); ++i) overlap_.*ways[i].member = answer[i] == '1';
    return;
  }

  const bool timed = options.time_kernels;
  Trials::Outcome best = trials.run(tasks_, workspace_bytes_, overlap_, timed);
  std::string times = concat("microseconds for the plan: ", std::round(best.microseconds));
  answer.clear();
  bool is_settled = true;
  for (const auto& way : ways) {
    Overlap tried = overlap_;
    tried.*way.member = true;
    try {
      if (!way.wish) {
        const Trials::Outcome outcome = trials.run(tasks_, workspace_bytes_, tried, timed);
        if (outcome.digest != best.digest) throw std::runtime_error("the answer changes");
        times += concat("; with ", way.name, ": ", std::round(outcome.microseconds));
        if (outcome.microseconds <= 0.99 * best.microseconds) {
          overlap_ = tried;
          best = outcome;
        }
      }
    } catch (const std::runtime_error& error) {
      if (trials.has_lost_gpu()) {
        detail::fail<std::runtime_error>("the plan fails with ", way.name, ": ", error.what(),
                                         "; start the process again with that option set to 0");
      }
      is_settled = false;
      log.warn(concat("a candidate fails for the plan: ", way.name, ": ", error.what()));
    }
    answer += overlap_.*way.member ? '1' : '0';
  }
  if (timed) log.note(times);
  if (is_settled) choices.store(question, answer);
}

// Other threads pack the next few while this one uploads.
void CudaProgram::upload_constants(const Plan& plan) {
  std::set<int> wanted;
  for (const Step& step : plan.steps) {
    for (const Tensor& input : step.inputs) {
      if (plan.buffers[input.buffer].place == Place::constant) wanted.insert(input.buffer);
    }
  }
  constants_.resize(plan.buffers.size());
  std::deque<std::pair<int, std::future<std::vector<std::byte>>>> packing;
  const auto upload_oldest = [&] {
    auto& oldest = packing.front();
    constants_[oldest.first] = context_.constants.get(plan.buffers[oldest.first].packed_id(), [&] {
      return context_.pool.upload(oldest.second.get());
    });
    packing.pop_front();
  };
  constexpr std::size_t worth_a_thread = std::size_t{64} << 10;
  const std::size_t most_ahead = 2 * std::min<std::size_t>(usable_cores(), 16);
  for (const int index : wanted) {
    const Buffer& buffer = plan.buffers[index];
    const bool is_slow =
        buffer.bytes >= worth_a_thread && !context_.constants.contains(buffer.packed_id());
    packing.emplace_back(index, std::async(is_slow ? std::launch::async : std::launch::deferred,
                                           &Buffer::pack, &buffer));
    if (packing.size() > most_ahead) upload_oldest();
  }
  while (!packing.empty()) upload_oldest();
}

Location CudaProgram::locate(const Plan& plan, const Tensor& tensor) const {
  const Buffer& buffer = plan.buffers[tensor.buffer];
  Location location{buffer.place, tensor.byte_offset(), buffer.position, nullptr};
  if (buffer.place == Place::arena) location.offset += buffer.position;
  if (buffer.place == Place::constant) location.constant = constants_[tensor.buffer]->get();
  return location;
}

}  // namespace tensorbus::provider::cuda
