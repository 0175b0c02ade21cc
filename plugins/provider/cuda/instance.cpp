// A program's scratch memory, and the order of the runs that share it.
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
      : ordinal_(program.context().ordinal),
        arena_(program.context().pool.zeros(program.arena_bytes())),
        workspace_(program.context().pool.zeros(program.workspace_bytes())),
        launcher_(std::in_place, program.tasks(), program.overlap(), arena_.get(),
                  workspace_.get()) {}

  ~CudaInstance() override {
    if (exiting) return;
    const Scope scope(ordinal_);
    cudaEventSynchronize(done_.get());
    done_.reset();
    launcher_.reset();
  }

  bool is_ready_for(Stream stream) override {
    const Scope scope(ordinal_);
    return last_stream_ == id_of(static_cast<cudaStream_t>(stream)) ||
           cudaEventQuery(done_.get()) != cudaErrorNotReady;
  }

  void launch(Stream stream, const Addresses& addresses) override {
    in_order(stream, [&](cudaStream_t on) { launcher_->launch(addresses, on); });
  }

  bool replay(Stream stream, const Addresses& addresses) override {
    bool is_first = false;
    in_order(stream, [&](cudaStream_t on) { is_first = launcher_->replay(addresses, on); });
    return is_first;
  }

  void launch_into_capture(Stream stream, const Addresses& addresses) override {
    const Scope scope(ordinal_);
    auto* on = static_cast<cudaStream_t>(stream);
    if (!is_held()) hand_token_to(capture_state(on).graph);
    launcher_->record(addresses, on);
  }

  bool is_held() const override { return token_.use_count() > 1; }

 private:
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

  int ordinal_;
  MemoryPool::Block arena_;
  MemoryPool::Block workspace_;
  std::optional<Launcher> launcher_;
  OwnedEvent done_ = make_event();
  std::optional<unsigned long long> last_stream_;
  Token token_ = std::make_shared<int>();
};

}  // namespace

std::unique_ptr<Instance> CudaProgram::instantiate() {
  const Scope scope(context_.ordinal);
  return std::make_unique<CudaInstance>(*this);
}

}  // namespace tensorbus::provider::cuda
