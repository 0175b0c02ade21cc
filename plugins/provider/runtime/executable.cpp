#include "runtime/executable.hpp"

#include <algorithm>

#include "tensor/text.hpp"

namespace tensorbus::provider {
namespace {

/// With this many busy on other streams, a run queues behind one of them instead of taking more
/// memory.
constexpr std::size_t most_busy_instances = 8;

}  // namespace

Executable::Executable(Session& session, const Plan& plan)
    : session_(session),
      output_shapes_(plan.output_shapes),
      program_(session.device.load(plan, session.options, session.log)) {
  ++session.stats.plans;
  session.stats.add_step_times(program_->step_times());
  std::string text = "a plan with an arena of " + detail::format_bytes(plan.arena_bytes) + ":";
  for (const Step& step : plan.steps) text += "\n  " + to_string(step);
  session.log.note(text);
}

Executable::Slot& Executable::take_slot(Stream stream, std::uint64_t capture) {
  std::unique_lock lock(mutex_);
  Slot* chosen = nullptr;
  std::size_t busy = 0;
  for (Slot& slot : slots_) {
    if (slot.taken) continue;
    // The application replays its graph whenever it likes, so that shares scratch memory with
    // nothing.
    const bool fits = slot.instance->is_held()
                          ? slot.capture == capture && slot.capture_stream == stream
                          : (capture == 0) == (slot.capture == 0) &&
                                (capture != 0 || slot.instance->is_ready_for(stream) ||
                                 ++busy == most_busy_instances);
    if (fits) {
      chosen = &slot;
      break;
    }
  }
  if (chosen == nullptr) {
    lock.unlock();
    auto instance = program_->instantiate();
    lock.lock();
    chosen = &slots_.emplace_back(Slot{std::move(instance)});
  }
  chosen->taken = true;
  chosen->capture = capture;
  chosen->capture_stream = stream;
  return *chosen;
}

void Executable::run(Stream stream, const Addresses& addresses, bool allow_graph) {
  const std::uint64_t capture = session_.device.capture_id(stream);
  const auto give_back = [this](Slot* slot) {
    const std::lock_guard lock(mutex_);
    slot->taken = false;
  };
  const std::unique_ptr<Slot, decltype(give_back)> slot(&take_slot(stream, capture), give_back);

  const Options& options = session_.options;
  if (capture != 0) {
    slot->instance->launch_into_capture(stream, addresses);
  } else if (options.graphs && allow_graph && runs_++ >= options.warm_up_runs) {
    if (slot->instance->replay(stream, addresses)) ++session_.stats.captures;
    ++session_.stats.replays;
  } else {
    slot->instance->launch(stream, addresses);
  }
}

bool Executable::is_held() {
  const std::lock_guard lock(mutex_);
  return std::ranges::any_of(slots_, [](const Slot& slot) { return slot.instance->is_held(); });
}

}  // namespace tensorbus::provider
