#include "serve/joined_graphs.hpp"

#include <algorithm>

#include "serve/port_names.hpp"
#include "tensorbus/error.hpp"

namespace tensorbus::detail {
namespace {

constexpr auto relaxed = std::memory_order_relaxed;
constexpr std::size_t most_shapes = 64;
constexpr std::size_t most_recent = 16;
// A capture takes milliseconds, so a graph gives way only when it has clearly gone out of use.
constexpr std::uint64_t runs_until_stale = 1000;
// Another thread can break a capture, by waiting for the whole device.
constexpr int most_failures = 3;

/// Without their owners, whose streams a capture must not touch. They are in order already.
std::vector<NamedTensor> bare(std::span<const NamedTensor> tensors) {
  std::vector<NamedTensor> views;
  views.reserve(tensors.size());
  for (const auto& [name, tensor] : tensors) views.push_back({name, Tensor(TensorView(tensor))});
  return views;
}

}  // namespace

void JoinedGraphs::describe_shapes(std::span<const NamedTensor> inputs) {
  key_.clear();
  for (const auto& [name, tensor] : inputs) {
    key_.push_back(static_cast<std::int64_t>(port_named(model_.inputs(), name, "input")));
    // A graph checks nothing, so all that the model would refuse must give another key.
    key_.push_back(static_cast<std::int64_t>(tensor.dtype().code) << 8 | tensor.dtype().bits);
    key_.push_back(tensor.dtype().lanes * 2 + tensor.dtype().padded);
    key_.push_back(static_cast<std::int64_t>(tensor.rank()));
    key_.insert(key_.end(), tensor.shape().begin(), tensor.shape().end());
  }
}

void JoinedGraphs::describe(const Run& run) {
  describe_shapes(run.inputs);
  key_.push_back(static_cast<std::int64_t>(run.jobs));
  for (const auto side : {run.inputs, run.outputs}) {
    for (const NamedTensor& named : side) {
      key_.push_back(reinterpret_cast<std::intptr_t>(named.tensor.data()));
    }
  }
}

void JoinedGraphs::remember(const Run& run) {
  ++now_;
  describe_shapes(run.inputs);
  if (!shapes_.contains(key_)) {
    if (shapes_.size() == most_shapes) shapes_.clear();
    std::vector<Dims>& shapes = shapes_[key_];
    for (const NamedTensor& output : run.outputs) shapes.push_back(output.tensor.shape());
  }
  describe(run);
  note_key();
}

void JoinedGraphs::note_key() {
  if (!recent_.empty() && recent_.back() == key_) return;
  if (recent_.size() == most_recent) recent_.pop_front();
  recent_.push_back(key_);
}

const std::vector<Dims>* JoinedGraphs::output_shapes(std::span<const NamedTensor> inputs) {
  // Any other would be copied, inside the graph, through memory that does not stay.
  const auto is_in_place = [&](const NamedTensor& input) {
    return input.tensor.device() == stream_.device() && input.tensor.is_contiguous();
  };
  if (!std::ranges::all_of(inputs, is_in_place)) return nullptr;
  describe_shapes(inputs);
  const auto found = shapes_.find(key_);
  return found != shapes_.end() ? &found->second : nullptr;
}

bool JoinedGraphs::has_room() {
  std::erase_if(entries_,
                [&](const Entry& old) { return now_ - old.last_used > runs_until_stale; });
  return entries_.size() < most_;
}

JoinedGraphs::Entry* JoinedGraphs::capture(const Run& run, const std::function<void()>& before,
                                           const std::function<void()>& after) {
  if (failures_ == most_failures || std::ranges::count(recent_, key_) == 0 || !has_room()) {
    return nullptr;
  }
  std::string problem;
  try {
    auto graph = std::make_unique<Graph>(stream_, [&] {
      before();
      model_.run(bare(run.inputs), bare(run.outputs), stream_);
      captured_runs_.fetch_add(1, relaxed);
      after();
    });
    entries_.push_back({key_, std::move(graph)});
    captures_.fetch_add(1, relaxed);
    failures_ = 0;
  } catch (const Error& error) {
    problem = error.what();
    ++failures_;
  }
  const std::lock_guard lock(problem_mutex_);
  problem_ = problem;
  return problem.empty() ? &entries_.back() : nullptr;
}

bool JoinedGraphs::launch(const Run& run, const std::function<void()>& before,
                          const std::function<void()>& after, const std::function<void()>& ahead) {
  describe(run);
  const auto found = std::ranges::find(entries_, key_, &Entry::key);
  Entry* entry = found != entries_.end() ? &*found : capture(run, before, after);
  if (!entry) {
    note_key();  // The run in steps may be loaned other slots, and these ones every time.
    return false;
  }
  entry->last_used = ++now_;
  const auto repoint = [&] {
    before();
    after();
    ahead();
  };
  entry->graph->launch(std::ref(repoint));
  launches_.fetch_add(1, relaxed);
  return true;
}

// The model counts a capture as a run, and knows nothing of the launches.
void JoinedGraphs::add_counts(ServerStats& stats) const {
  stats.joined = launches_.load(relaxed);
  stats.model.runs -= std::min(stats.model.runs, captured_runs_.load(relaxed));
  stats.model.runs += stats.joined;
  stats.model.replays += stats.joined;
  stats.model.captures += captures_.load(relaxed);
  const std::lock_guard lock(problem_mutex_);
  stats.graph_problem = problem_;
}

}  // namespace tensorbus::detail
