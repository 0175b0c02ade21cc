#include "cuda/task.hpp"

#include <algorithm>

namespace tensorbus::provider::cuda {

bool Task::touches_bound_memory() const {
  return std::ranges::any_of(locations, [](const Location& location) {
    return location.place == Place::input || location.place == Place::output;
  });
}

Arguments Task::arguments(std::byte* arena, const Addresses& addresses) const {
  Arguments result{};
  for (std::size_t i = 0; i < locations.size(); ++i) {
    const auto& [place, offset, number, constant] = locations[i];
    const void* start = place == Place::arena ? arena : constant;
    if (place == Place::input) start = addresses.inputs[number];
    if (place == Place::output) start = addresses.outputs[number];
    result.at[i] = static_cast<std::byte*>(const_cast<void*>(start)) + offset;
  }
  return result;
}

// The workspace is a few lanes, whose users follow one another.
std::size_t place_workspaces(std::vector<Task>& tasks) {
  constexpr std::size_t lanes = 4;
  using PerLane = std::array<std::size_t, lanes>;
  // Tasks count from 1 here. `finished[i]` is each lane's latest user that task i comes after, or
  // is.
  std::vector<PerLane> finished(tasks.size());
  std::vector<std::size_t> lane_of(tasks.size());
  PerLane last_user{};
  PerLane bytes{};
  for (std::size_t i = 0; i < tasks.size(); ++i) {
    Task& task = tasks[i];
    const auto follow = [&](std::size_t earlier) {
      for (std::size_t lane = 0; lane < lanes; ++lane)
        finished[i][lane] = std::max(finished[i][lane], finished[earlier][lane]);
    };
    std::ranges::for_each(task.after, follow);
    if (task.routine->workspace_bytes == 0) continue;
    std::size_t lane =
        std::ranges::mismatch(finished[i], last_user, std::not_equal_to{}).in2 - last_user.begin();
    if (lane == lanes) {
      lane = std::ranges::min_element(last_user) - last_user.begin();
      follow(task.after.emplace_back(last_user[lane] - 1));
    }
    lane_of[i] = lane;
    finished[i][lane] = last_user[lane] = i + 1;
    bytes[lane] = std::max(bytes[lane], counter_bytes + task.routine->workspace_bytes);
  }
  PerLane offsets{};
  std::size_t total = 0;
  for (std::size_t lane = 0; lane < lanes; ++lane) {
    offsets[lane] = total;
    total += (bytes[lane] + arena_alignment - 1) / arena_alignment * arena_alignment;
  }
  for (std::size_t i = 0; i < tasks.size(); ++i) tasks[i].workspace_offset = offsets[lane_of[i]];
  return total;
}

void plan_prefetches(std::vector<Task>& tasks, const Plan& plan) {
  constexpr std::size_t furthest = 3;
  constexpr std::size_t most_bytes = std::size_t{8} << 20;
  std::vector<bool> fetched(plan.buffers.size());
  for (std::size_t i = 0; i < tasks.size(); ++i) {
    const Step& step = plan.steps[i];
    if (step.addends() == nullptr) continue;
    const Location& weights = tasks[i].locations[1];
    const int buffer = step.inputs[1].buffer;
    if (weights.place != Place::constant || fetched[buffer]) continue;
    fetched[buffer] = true;
    for (std::size_t back = 1; back <= std::min(i, furthest); ++back) {
      Task& earlier = tasks[i - back];
      const auto room = std::ranges::find(earlier.upcoming, 0U, &Arguments::Range::bytes);
      if (!earlier.routine->kernel || room == earlier.upcoming.end()) continue;
      const std::size_t bytes = std::min(plan.buffers[buffer].bytes, most_bytes) / 16 * 16;
      *room = {reinterpret_cast<const char*>(weights.constant), static_cast<unsigned>(bytes)};
      break;
    }
  }
}

}  // namespace tensorbus::provider::cuda
