#include "memory/graph.hpp"

#include <utility>

#include "memory/gpu.hpp"
#include "memory/hold.hpp"
#include "tensorbus/error.hpp"

namespace tensorbus::detail {
namespace {

/// The graph that this thread is capturing or repointing.
thread_local Graph* active = nullptr;

void call_for(Graph* graph, const std::function<void()>& function) {
  struct Restore {
    ~Restore() { active = before; }
    Graph* before;
  } const restore{std::exchange(active, graph)};
  function();
}

[[noreturn]] void refuse_other_calls() {
  throw ArgumentError("a graph's launch must repeat the calls of its capture, on the same stream");
}

}  // namespace

Graph::Graph(const Stream& stream, const std::function<void()>& queue) : stream_(stream) {
  constexpr std::uintptr_t last_default_stream = 2;
  if (stream.handle() <= last_default_stream) {
    throw ArgumentError("a graph needs a stream of a GPU, and not a default one");
  }
  const Device device = stream.device();
  const Gpu& gpu = Gpu::of(device);
  check(gpu->begin_capture(device.index(), stream.handle()), "begin a capture", device);
  try {
    call_for(this, queue);
  } catch (...) {
    gpu->end_capture(device.index(), stream.handle(), nullptr);
    throw;
  }
  check(gpu->end_capture(device.index(), stream.handle(), &handle_), "capture a graph", device);
}

Graph::~Graph() {
  if (!origin_.is_inherited()) Gpu::instance()->destroy_graph(stream_.device().index(), handle_);
}

void Graph::launch(const std::function<void()>& repoint) {
  next_node_ = 0;
  owners_.clear();
  call_for(this, repoint);
  if (next_node_ != nodes_.size()) refuse_other_calls();
  const Device device = stream_.device();
  check(Gpu::of(device)->launch_graph(device.index(), handle_, stream_.handle()), "launch a graph",
        device);
  hold_until_finished(std::exchange(owners_, {}), stream_);
}

void Graph::repoint_next(const TensorbusKernel& kernel) {
  if (next_node_ == nodes_.size() || nodes_[next_node_].kind != kernel.kind) refuse_other_calls();
  const Device device = stream_.device();
  check(Gpu::of(device)->repoint(device.index(), handle_, nodes_[next_node_++].handle, &kernel),
        "point a graph at new addresses", device);
}

void Graph::submit(const TensorbusKernel& kernel, const Stream& stream,
                   std::vector<Ref<Storage>> owners) {
  if (active && active->stream_ != stream) refuse_other_calls();
  if (active && active->handle_) {
    active->owners_.insert(active->owners_.end(), owners.begin(), owners.end());
    return active->repoint_next(kernel);
  }
  const Device device = stream.device();
  void* node = nullptr;
  check(Gpu::of(device)->launch(device.index(), &kernel, stream.handle(), active ? &node : nullptr),
        "launch a kernel", device);
  if (active) active->nodes_.push_back({node, kernel.kind});
  hold_until_finished(std::move(owners), stream);
}

bool Graph::is_being_captured() { return active && !active->handle_; }

}  // namespace tensorbus::detail
