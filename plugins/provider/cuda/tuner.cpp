#include "cuda/tuner.hpp"

#include <algorithm>
#include <cmath>

#include "cuda/questions.hpp"
#include "kernels/product.hpp"

namespace tensorbus::provider::cuda {
namespace {

using detail::concat;

constexpr int most_fused = 8;
constexpr int most_unfused = 4;
constexpr std::size_t most_workspace = std::size_t{256} << 20;
constexpr std::string_view then_the_rest = ", then the epilogue";

/// In multiplications: where the plain kernel may still win, where a library may on Hopper, and
/// where libraries mostly do.
constexpr std::int64_t tiny_product = std::int64_t{1} << 23;
constexpr std::int64_t small_product = std::int64_t{1} << 28;
constexpr std::int64_t large_product = std::int64_t{1} << 30;

std::int64_t multiplications_of(const Problem& problem) {
  const Step& step = problem.step;
  if (step.addends() != nullptr) return Product(problem).multiplications();
  return 2 * step.output.count() * step.inputs[1].shape[2];
}

bool has_rest(const Step& step) {
  return step.addends() != nullptr && (step.operand_count() > 2 || !step.epilogue.empty());
}

/// No further candidate can be tried.
struct GpuLost : std::runtime_error {
  using std::runtime_error::runtime_error;
};

std::string fault_of(const std::string& candidate, const std::string& question) {
  return concat("fault of ", candidate, " in ", question);
}

}  // namespace

Tuner::Tuner(Context& context, Compiler& compiler, Trials& trials, Choices& choices,
             const Plan& plan, const Options& options, const Log& log)
    : context_(context),
      compiler_(compiler),
      trials_(trials),
      choices_(choices),
      plan_(plan),
      options_(options),
      log_(log),
      target_(context.target) {
  target_.use_tf32 = options.use_tf32;
  for (const Step& step : plan.steps) {
    const Problem problem(plan, step);
    const Kernel plain = plain_kernel(problem, target_);
    const std::string question = question_of(problem, plain, options);
    const auto [entry, is_new] = cases_.try_emplace(question, Case{problem, plain});
    Case& given = *case_of_step_.emplace_back(&entry->second);
    if (!is_new) continue;
    if (has_candidates(step)) {
      given.candidates = candidate_kernels(problem, target_);
      given.question = question;
      given.similar_question = similar_question_of(problem, options);
      given.known = choices.find(question);
      given.is_exact = !given.known.empty();
      if (!given.is_exact)
        given.known = carried_over(choices.find(given.similar_question), plain, given.candidates);
    }
    request_kernels(given);
  }
}

/// Compiling is most of the first run's time, so a small computer tries fewer.
std::size_t Tuner::most_candidates() const {
  return options_.time_kernels ? std::clamp<std::size_t>(usable_cores(), 3, 5) : 1;
}

bool Tuner::prefers_libraries(const Case& given) const {
  return options_.prefer_libraries &&
         (may_use_cudnn(given.problem) || may_use_cublas(given.problem));
}

/// A library cannot start early, which on Hopper costs it a small 16-bit product. Not asking it
/// saves the time and memory that it takes to load.
bool Tuner::outruns_libraries(const Case& given) const {
  const Step& step = given.problem.step;
  return has_warp_groups(target_.capability) && options_.dependent_launch.value_or(true) &&
         step.addends() != nullptr && !given.candidates.empty() &&
         size_of(step.output.dtype) == 2 && multiplications_of(given.problem) < small_product &&
         !prefers_libraries(given);
}

void Tuner::request_kernels(const Case& given) {
  const Step& step = given.problem.step;
  if (!given.is_exact || given.known == given.plain.name) compiler_.request(given.plain);
  if (!has_candidates(step)) return;
  if (!given.is_exact) trials_.prepare_for(step);
  const std::size_t wanted = prefers_libraries(given) ? 0 : most_candidates();
  for (std::size_t i = 0; i < given.candidates.size(); ++i) {
    if (given.known.empty() ? i < wanted : given.candidates[i].name == given.known)
      compiler_.request(given.candidates[i]);
  }
  const bool may_use_library = options_.time_kernels && !outruns_libraries(given) &&
                               (may_use_cudnn(given.problem) || may_use_cublas(given.problem));
  if (has_rest(step) &&
      (given.known.empty() ? may_use_library : given.known.ends_with(then_the_rest)))
    compiler_.request(epilogue_kernel(given.problem, target_));
}

Routine Tuner::routine_of(const Kernel& kernel) {
  return {kernel.name, kernel.workspace_bytes, nullptr, compiler_.load(kernel)};
}

void Tuner::attempt(const Case& given, const std::string& candidate, const Log::Write& report,
                    const std::function<void()>& action) {
  try {
    action();
  } catch (const GpuLost&) {
    throw;
  } catch (const std::exception& error) {
    const std::string cause = concat(candidate, ": ", error.what());
    if (trials_.has_lost_gpu()) {
      choices_.store(fault_of(candidate, given.question), error.what());
      throw GpuLost(cause + "; start the process again: with the cache, it leaves that kernel out");
    }
    report(concat("a candidate fails for ", to_string(given.problem.step), ": ", cause));
  }
}

void Tuner::examine(const Case& given, const Task& task, const Routine& routine,
                    const std::function<void()>& accept) {
  const Step& step = given.problem.step;
  const auto drop = [&](const std::string& cause) {
    log_.warn(concat("a candidate fails for ", to_string(step), ": ", routine.name, ": ", cause));
  };
  if (const std::string fault = choices_.find(fault_of(routine.name, given.question));
      !fault.empty()) {
    return drop("in an earlier process: " + fault);
  }
  // It is usual for a library to refuse at the last moment what it has offered.
  attempt(given, routine.name, routine.call ? log_.note : log_.warn, [&] {
    trials_.agrees(step, task, routine, options_.use_tf32)
        ? accept()
        : drop("it disagrees with the plain kernel");
  });
}

bool Tuner::offer_own(const Case& given, const std::string& only, const Take& take) {
  bool wants_more = true;
  for (std::size_t i = 0; i < given.candidates.size() && wants_more; ++i) {
    const Kernel& kernel = given.candidates[i];
    if (only.empty() ? i < most_candidates() : kernel.name == only)
      attempt(given, kernel.name, log_.warn, [&] { wants_more = take(routine_of(kernel)); });
  }
  return wants_more;
}

bool Tuner::offer_library(Library& library, const Problem& problem, const std::string& only,
                          const Take& take) {
  bool wants_more = true;
  int left = most_fused;
  const auto pass_on = [&](Routine routine) {
    if (routine.workspace_bytes > most_workspace) return true;
    wants_more = take(std::move(routine));
    return wants_more && --left > 0;
  };
  const bool wants_rest = only.ends_with(then_the_rest);
  if (!wants_rest) library.offer({problem, options_.use_tf32, only, pass_on});
  if (!wants_more || !has_rest(problem.step) || (!only.empty() && !wants_rest)) return wants_more;

  left = left < most_fused ? most_unfused : most_fused;
  const OwnKernel rest = compiler_.load(epilogue_kernel(problem, target_));
  const auto add_rest = [&, output = problem.output_slot()](Routine bare) {
    const auto call = [product = std::move(bare.call), output](Arguments arguments,
                                                               cudaStream_t stream) {
      arguments.at[2] = arguments.at[output];
      product(arguments, stream);
    };
    return pass_on({bare.name.append(then_the_rest), bare.workspace_bytes, call, rest});
  };
  Step bare = problem.step;
  bare.inputs.resize(2);
  *bare.addends() = {};
  bare.epilogue.clear();
  library.offer({Problem(plan_, bare), options_.use_tf32,
                 wants_rest ? only.substr(0, only.size() - then_the_rest.size()) : "", add_rest});
  return wants_more;
}

bool Tuner::offer_libraries(const Case& given, const std::string& only, const Take& take) {
  bool wants_more = true;
  const auto ask = [&](const char* name, Library& (Context::*open)()) {
    if (!wants_more || (!only.empty() && !only.starts_with(name))) return;
    attempt(given, name, log_.warn,
            [&] { wants_more = offer_library((context_.*open)(), given.problem, only, take); });
  };
  if (may_use_cudnn(given.problem)) ask("cuDNN", &Context::cudnn);
  if (may_use_cublas(given.problem)) ask("cuBLASLt", &Context::cublas);
  return wants_more;
}

void Tuner::offer_all(const Case& given, const std::string& only, const Take& take) {
  if (multiplications_of(given.problem) < large_product) {
    if (offer_own(given, only, take)) offer_libraries(given, only, take);
  } else if (offer_libraries(given, only, take)) {
    offer_own(given, only, take);
  }
}

std::optional<Routine> Tuner::recall(const Case& given, const Task& task) {
  const Step& step = given.problem.step;
  if (given.known == given.plain.name) return routine_of(given.plain);
  if (!given.is_exact) trials_.expect(step, task, routine_of(given.plain));
  std::optional<Routine> found;
  offer_all(given, given.known, [&](const Routine& routine) {
    // A library sets itself up in its first call, which must not be inside a capture.
    if (given.is_exact && routine.call) trials_.run(task, routine);
    const auto accept = [&] { found = routine; };
    given.is_exact ? accept() : examine(given, task, routine, accept);
    return false;
  });
  return found;
}

Routine Tuner::search(const Case& given, const Task& task) {
  ++searches_;
  const Step& step = given.problem.step;
  Routine best = routine_of(given.plain);
  trials_.expect(step, task, best);
  double best_time = INFINITY;
  std::string times;
  const auto consider = [&](const Routine& routine) {
    const double time = options_.time_kernels ? trials_.microseconds(task, routine) : 0;
    times += concat(times.empty() ? "" : "; ", routine.name, ": ", std::round(time * 10) / 10);
    if (time < best_time) best = routine;
    best_time = std::min(best_time, time);
  };
  const Take take = [&](const Routine& routine) {
    examine(given, task, routine, [&] { consider(routine); });
    return options_.time_kernels || std::isinf(best_time);
  };
  if (prefers_libraries(given)) {
    offer_libraries(given, "", take);
    if (std::isinf(best_time)) offer_own(given, "", take);
  } else {
    if (options_.time_kernels && multiplications_of(given.problem) < tiny_product)
      consider(Routine(best));
    if (outruns_libraries(given)) {
      offer_own(given, "", take);
      if (std::isinf(best_time)) offer_libraries(given, "", take);
    } else {
      offer_all(given, "", take);
    }
  }
  if (options_.time_kernels) log_.note(concat("microseconds for ", to_string(step), ": ", times));
  // What stays for want of anything better may owe that to a passing lack of memory.
  if (!std::isinf(best_time)) {
    choices_.store(given.question, best.name);
    choices_.store(given.similar_question, best.name);
  }
  return best;
}

Routine Tuner::settle(const Case& given, const Task& task) {
  if (!has_candidates(given.problem.step)) return routine_of(given.plain);
  const std::optional<Routine> known = given.known.empty() ? std::nullopt : recall(given, task);
  if (!known) return search(given, task);
  if (!given.is_exact) choices_.store(given.question, known->name);
  return *known;
}

std::shared_ptr<const Routine> Tuner::choose(std::size_t step, const Task& task) {
  Case& given = *case_of_step_[step];
  try {
    if (!given.routine) given.routine = std::make_shared<const Routine>(settle(given, task));
  } catch (const std::runtime_error& error) {
    detail::fail<std::runtime_error>(to_string(given.problem.step), ": ", error.what());
  }
  return given.routine;
}

std::string Tuner::likeness() const {
  std::string text;
  for (const Case* given : case_of_step_) text += given->similar_question + given->routine->name;
  return digest_of(text);
}

}  // namespace tensorbus::provider::cuda
