#pragma once

#include <map>
#include <string>
#include <vector>

#include "cuda/trials.hpp"

namespace tensorbus::provider::cuda {

/// Chooses the routine for each step of one plan. A candidate is taken only if it agrees with the
/// step's plain kernel, which is also what is left when there is no other.
class Tuner {
 public:
  /// Starts compiling all that it expects to need.
  Tuner(Context& context, Compiler& compiler, Trials& trials, Choices& choices, const Plan& plan,
        const Options& options, const Log& log);

  std::shared_ptr<const Routine> choose(std::size_t step, const Task& task);

  /// Equal for plans that differ only a little in their sizes.
  std::string likeness() const;
  std::size_t searches() const { return searches_; }

 private:
  /// Steps that one routine can serve.
  struct Case {
    Problem problem;
    Kernel plain;
    std::vector<Kernel> candidates;
    std::string question, similar_question;
    std::string known;      // the name of what was chosen before
    bool is_exact = false;  // for this very case, and not for one of nearly its size
    std::shared_ptr<const Routine> routine;
  };
  using Take = std::function<bool(Routine)>;

  void request_kernels(const Case& given);
  std::size_t most_candidates() const;
  Routine routine_of(const Kernel& kernel);
  /// Each returns false once `take` has had enough. With a name, only that routine is offered.
  bool offer_own(const Case& given, const std::string& only, const Take& take);
  bool offer_libraries(const Case& given, const std::string& only, const Take& take);
  bool offer_library(Library& library, const Problem& problem, const std::string& only,
                     const Take& take);
  void offer_all(const Case& given, const std::string& only, const Take& take);
  bool prefers_libraries(const Case& given) const;
  bool outruns_libraries(const Case& given) const;
  /// Reports a failure of `action` as that of `candidate`. Throws only if the GPU is lost.
  void attempt(const Case& given, const std::string& candidate, const Log::Write& report,
               const std::function<void()>& action);
  /// Calls `accept` if the routine runs, and gives what the plain kernel gave.
  void examine(const Case& given, const Task& task, const Routine& routine,
               const std::function<void()>& accept);
  std::optional<Routine> recall(const Case& given, const Task& task);
  Routine search(const Case& given, const Task& task);
  Routine settle(const Case& given, const Task& task);

  Context& context_;
  Compiler& compiler_;
  Trials& trials_;
  Choices& choices_;
  const Plan& plan_;
  const Options& options_;
  const Log& log_;
  Target target_;
  std::map<std::string, Case> cases_;
  std::vector<Case*> case_of_step_;
  std::size_t searches_ = 0;
};

}  // namespace tensorbus::provider::cuda
