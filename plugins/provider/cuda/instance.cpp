// Running a program: kernel by kernel, or as a graph whose edges are pointed at each run's memory.
#include <cstring>

#include "cuda/capture.hpp"
#include "cuda/program.hpp"
#include "cuda/scope.hpp"

namespace tensorbus::provider::cuda {
namespace {

/// Unlike its handle, this is never reused, and tells threads' default streams apart.
unsigned long long id_of(cudaStream_t stream) {
  unsigned long long id = 0;
  check(cudaStreamGetId(stream, &id), "identify the stream");
  return id;
}

class CudaInstance : public Instance {
 public:
  explicit CudaInstance(const CudaProgram& program)
      : program_(program),
        ordinal_(program.context().ordinal),
        arena_(program.context().pool.zeros(program.arena_bytes())),
        workspace_(program.context().pool.allocate(program.workspace_bytes())) {}

  ~CudaInstance() override {
    if (exiting) return;
    const Scope scope(ordinal_);
    cudaEventSynchronize(done_.get());
    done_.reset();
    graph_ = {};
  }

  bool is_ready_for(Stream stream) override {
    const Scope scope(ordinal_);
    return last_stream_ == id_of(static_cast<cudaStream_t>(stream)) ||
           cudaEventQuery(done_.get()) != cudaErrorNotReady;
  }

  void launch(Stream stream, const Addresses& addresses) override {
    in_order(stream, [&](cudaStream_t on) { queue_all(addresses, on); });
  }

  bool replay(Stream stream, const Addresses& addresses) override {
    const bool is_first = !graph_.executable;
    in_order(stream, [&](cudaStream_t on) {
      if (is_first) capture_graph(addresses);
      repoint(addresses);
      check(cudaGraphLaunch(graph_.executable.get(), on), "launch a graph");
    });
    return is_first;
  }

  void launch_into_capture(Stream stream, const Addresses& addresses) override {
    const Scope scope(ordinal_);
    auto* on = static_cast<cudaStream_t>(stream);
    if (!is_held()) hand_token_to(capture_state(on).graph);
    queue_all(addresses, on);
  }

  bool is_held() const override { return token_.use_count() > 1; }

 private:
  /// A node that reads an input or writes an output.
  struct Edge {
    const CudaProgram::Task* task;
    cudaGraphNode_t node;
    Pointers pointers;
  };

  template <class Queue>
  void in_order(Stream stream, Queue queue) {
    const Scope scope(ordinal_);
    auto* on = static_cast<cudaStream_t>(stream);
    const unsigned long long id = id_of(on);
    if (last_stream_ && last_stream_ != id)
      check(cudaStreamWaitEvent(on, done_.get()), "order two runs");
    last_stream_ = id;
    try {
      queue(on);
    } catch (...) {
      cudaEventRecord(done_.get(), on);  // some kernels may have been queued
      throw;
    }
    check(cudaEventRecord(done_.get(), on), "record an event");
  }

  Pointers queue_task(const CudaProgram::Task& task, const Addresses& addresses,
                      cudaStream_t stream) {
    const Pointers pointers = task.pointers(arena_.get(), addresses);
    if (task.kernel) {
      task.kernel->launch(pointers, stream);
    } else {
      task.routine->queue(pointers, workspace_.get(), stream);
    }
    return pointers;
  }

  void queue_all(const Addresses& addresses, cudaStream_t stream) {
    for (const CudaProgram::Task& task : program_.tasks()) queue_task(task, addresses, stream);
  }

  void capture_graph(const Addresses& addresses) {
    graph_ = capture([&](cudaStream_t stream) {
      edges_.clear();
      for (const CudaProgram::Task& task : program_.tasks()) {
        const Pointers pointers = queue_task(task, addresses, stream);
        if (task.touches_bound_memory())
          edges_.push_back({&task, capture_state(stream).last_node, pointers});
      }
    });
  }

  void repoint(const Addresses& addresses) {
    for (Edge& edge : edges_) {
      const Pointers pointers = edge.task->pointers(arena_.get(), addresses);
      if (std::memcmp(&pointers, &edge.pointers, sizeof pointers) == 0) continue;
      edge.task->kernel->repoint(graph_.executable.get(), edge.node, pointers);
      edge.pointers = pointers;
    }
  }

  /// CUDA drops the copy of the token when the graph, and all that was instantiated from it, is
  /// gone.
  void hand_token_to(cudaGraph_t graph) {
    auto copy = std::make_unique<Token>(token_);
    cudaUserObject_t object = nullptr;
    const auto drop = [](void* token) { delete static_cast<Token*>(token); };
    check(cudaUserObjectCreate(&object, copy.get(), drop, 1, cudaUserObjectNoDestructorSync),
          "join the capture");
    [[maybe_unused]] const Token* owned_by_cuda = copy.release();
    const cudaError_t status = cudaGraphRetainUserObject(graph, object);
    cudaUserObjectRelease(object);
    check(status, "join the capture");
  }

  using Token = std::shared_ptr<int>;

  const CudaProgram& program_;
  int ordinal_;
  MemoryPool::Block arena_;
  MemoryPool::Block workspace_;
  OwnedEvent done_ = make_event();
  std::optional<unsigned long long> last_stream_;
  CapturedGraph graph_;
  std::vector<Edge> edges_;
  Token token_ = std::make_shared<int>();
};

}  // namespace

std::unique_ptr<Instance> CudaProgram::instantiate() {
  const Scope scope(context_.ordinal);
  return std::make_unique<CudaInstance>(*this);
}

}  // namespace tensorbus::provider::cuda
