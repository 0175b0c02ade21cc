#include "serve/stage_clock.hpp"

namespace tensorbus::detail {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::array names{"preprocess", "model", "postprocess", "gpu", "publish", "total"};

}  // namespace

StageClock::Scope::Scope(StageClock& clock, Stage stage) : clock_(clock), stage_(stage) {
  if (clock.gpu_) {
    (*clock.gpu_)
        ->push_range(stage == Stage::total ? clock.title_.c_str()
                                           : names[static_cast<std::size_t>(stage)]);
  }
  start_ = Clock::now();
}

StageClock::Scope::~Scope() {
  const std::chrono::nanoseconds time = Clock::now() - start_;
  if (clock_.gpu_) (*clock_.gpu_)->pop_range();
  // On a GPU the first three only queue their work, and the fourth spans it. The CPU has no fourth.
  const bool is_telling = clock_.gpu_ ? stage_ >= Stage::gpu : stage_ != Stage::gpu;
  if (!is_telling || std::uncaught_exceptions() > exceptions_) return;
  const std::lock_guard lock(clock_.mutex_);
  auto& counts = clock_.counts_[static_cast<std::size_t>(stage_)];
  (counts ? *counts : counts.emplace()).add(time.count());
}

std::vector<StageLatency> StageClock::latency() const {
  const std::lock_guard lock(mutex_);
  std::vector<StageLatency> stages;
  for (std::size_t stage = 0; stage < counts_.size(); ++stage) {
    if (counts_[stage]) stages.push_back({names[stage], counts_[stage]->histogram()});
  }
  return stages;
}

}  // namespace tensorbus::detail
