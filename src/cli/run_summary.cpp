#include "cli/run_summary.hpp"

#include <algorithm>
#include <array>
#include <cstdio>

#include "cli/json.hpp"
#include "cli/reminder.hpp"
#include "tensor/text.hpp"

namespace tensorbus::cli {
namespace {

using detail::concat;
using detail::quote;

void say(const std::string& stage, const std::string& line) {
  report(stage.empty() ? line : concat("stage ", quote(stage), ": ", line));
}

void report_stage(const std::string& name, const ServerStats& stats) {
  say(name, concat(stats.received, " received, ", stats.published, " published, ", stats.rejected,
                   " rejected, ", stats.dropped, " dropped, ",
                   stats.unmatched > 0 ? concat(stats.unmatched, " unmatched, ") : "",
                   detail::format_bytes(stats.bytes_copied), " copied"));
  if (!stats.graph_problem.empty()) {
    say(name,
        "the model could not share one graph with the steps around it: " + stats.graph_problem);
  }
  for (const auto& [step, times] : stats.latency) {
    std::array<char, 80> line{};
    std::snprintf(line.data(), line.size(), "  %-11s  p50 %9.3f ms  p99 %9.3f ms", step.c_str(),
                  times.quantile_ns(0.5) / 1e6, times.quantile_ns(0.99) / 1e6);
    report(line.data());
  }
}

Json describe(const Model& model, const ServerStats& stats) {
  Json latency = Json::object();
  for (const auto& [step, times] : stats.latency) {
    latency[step] = {{"p50", times.quantile_ns(0.5) / 1e3}, {"p99", times.quantile_ns(0.99) / 1e3}};
  }
  return {{"device", model.device().name()},
          {"provider", model.provider()},
          {"received", stats.received},
          {"published", stats.published},
          {"rejected", stats.rejected},
          {"dropped", stats.dropped},
          {"unmatched", stats.unmatched},
          {"bytes_copied", stats.bytes_copied},
          {"runs", stats.model.runs},
          {"replays", stats.model.replays},
          {"captures", stats.model.captures},
          {"joined", stats.joined},
          {"nodes_left", stats.model.nodes_left},
          {"latency_us", latency}};
}

}  // namespace

void RejectionLog::operator()(const Rejection& rejection) {
  const auto now = std::chrono::steady_clock::now();
  if (rejection.reason == last_reason_ && now - last_time_ < std::chrono::seconds(1)) {
    ++unshown_;
    return;
  }
  if (unshown_ > 0) say(stage_, concat("rejected ", unshown_, " more for the same reason"));
  say(stage_, concat("rejected ", rejection.what, ": ", rejection.reason));
  last_reason_ = rejection.reason;
  last_time_ = now;
  unshown_ = 0;
}

void announce(const RunningStage& stage) {
  const Model& model = stage.server.model();
  say(stage.name, concat("running ", quote(stage.path), " on ", model.device(),
                         " with the provider ", model.provider()));
  if (const auto left = model.nodes_left(); !left.empty()) {
    say(stage.name,
        concat("it leaves ", left.size(), " nodes to other providers, first ", left.front()));
  }
}

std::string note_of_silence(std::span<const RunningStage> stages) {
  for (const RunningStage& stage : stages) {
    const ServerStats stats = stage.server.stats();
    if (stats.published + stats.rejected > 0) continue;
    if (std::string note = note_of_absent_publisher(stage.input_topics); !note.empty()) return note;
  }
  return {};
}

std::string note_of_drops(std::span<const RunningStage> stages) {
  const auto drops = [](const RunningStage& stage) {
    const ServerStats stats = stage.server.stats();
    return stats.dropped > 0 && stats.published > 0;
  };
  if (std::ranges::none_of(stages, drops)) return {};
  return "inputs have been dropped; with --delivery lossless their publisher waits instead";
}

void summarise(std::span<const RunningStage> stages, bool json) {
  Json all = Json::array();
  for (const RunningStage& stage : stages) {
    const ServerStats stats = stage.server.stats();
    report_stage(stage.name, stats);
    all.push_back(describe(stage.server.model(), stats));
    if (!stage.name.empty()) all.back()["out"] = stage.name;
  }
  if (json) print_json(stages.front().name.empty() ? all.front() : Json{{"stages", all}});
}

}  // namespace tensorbus::cli
