#include "cuda/launcher.hpp"

#include <algorithm>

namespace tensorbus::provider::cuda {

using Nodes = std::vector<cudaGraphNode_t>;

Arguments Launcher::arguments_of(const Task& task, const Addresses& addresses) const {
  Arguments arguments = task.arguments(arena_, addresses);
  if (task.routine->workspace_bytes > 0)
    arguments.workspace = reinterpret_cast<char*>(workspace_ + task.workspace_offset);
  if (overlap_.prefetch) std::ranges::copy(task.upcoming, arguments.upcoming);
  return arguments;
}

void Launcher::launch(const Addresses& addresses, cudaStream_t stream) const {
  for (const Task& task : tasks_) {
    task.routine->queue(arguments_of(task, addresses), stream,
                        overlap_.early && &task != &tasks_.front());
  }
}

// Branches need no further streams and no events: one capture is told what each task waits for.
std::vector<Nodes> Launcher::record(const Addresses& addresses, cudaStream_t stream) const {
  const Nodes start = capture_state(stream).last_nodes;
  std::vector<Nodes> ends(tasks_.size());
  std::vector<bool> is_followed(tasks_.size());
  const auto append = [](Nodes& to, const Nodes& more) {
    for (cudaGraphNode_t node : more) {
      if (std::ranges::count(to, node) == 0) to.push_back(node);
    }
  };
  Nodes current = start;
  for (std::size_t i = 0; i < tasks_.size(); ++i) {
    const Task& task = tasks_[i];
    bool follows_ours = i > 0;
    if (overlap_.branches) {
      follows_ours = !task.after.empty();
      Nodes wanted = follows_ours ? Nodes{} : start;
      for (const std::size_t earlier : task.after) {
        append(wanted, ends[earlier]);
        is_followed[earlier] = true;
      }
      if (wanted != current) continue_capture_from(wanted, stream);
      current = wanted;
    }
    const bool early = overlap_.early && follows_ours && current.size() == 1;
    task.routine->queue(arguments_of(task, addresses), stream, early);
    current = ends[i] = capture_state(stream).last_nodes;
  }
  if (overlap_.branches && !tasks_.empty()) {
    Nodes leaves;
    for (std::size_t i = 0; i < tasks_.size(); ++i) {
      if (!is_followed[i]) append(leaves, ends[i]);
    }
    if (leaves != current) continue_capture_from(leaves, stream);
  }
  return ends;
}

void Launcher::capture_graph(const Addresses& addresses) {
  std::vector<Nodes> ends;
  graph_ = capture([&](cudaStream_t stream) { ends = record(addresses, stream); });
  // With no addresses yet, each is repointed at once: a trial then shows whether that works.
  for (std::size_t i = 0; i < tasks_.size(); ++i) {
    if (tasks_[i].touches_bound_memory()) edges_.push_back({&tasks_[i], ends[i].at(0), {}});
  }
}

bool Launcher::replay(const Addresses& addresses, cudaStream_t stream) {
  const bool is_first = !graph_.executable;
  if (is_first) capture_graph(addresses);
  for (Edge& edge : edges_) {
    const Arguments arguments = arguments_of(*edge.task, addresses);
    if (std::ranges::equal(arguments.at, edge.arguments.at)) continue;
    edge.task->routine->kernel->repoint(graph_.executable.get(), edge.node, arguments);
    edge.arguments = arguments;
  }
  check(cudaGraphLaunch(graph_.executable.get(), stream), "launch a graph");
  return is_first;
}

}  // namespace tensorbus::provider::cuda
