// Convolutions and attention, by cuDNN's graph API.
#include <mutex>
#include <optional>
#include <span>

#include "cuda/cudnn_operations.hpp"
#include "cuda/routine.hpp"

namespace tensorbus::provider::cuda {
namespace {

constexpr std::size_t most_configurations = 100;

bool is_acceptable(const Descriptor& engine, bool allow_tensor_cores) {
  for (const auto note : engine.read<cudnnBackendNumericalNote_t>(
           CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE,
           CUDNN_NUMERICAL_NOTE_TYPE_COUNT)) {
    if (note == CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS ||
        note == CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION ||
        note == CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC || note == CUDNN_NUMERICAL_NOTE_FFT ||
        (note == CUDNN_NUMERICAL_NOTE_TENSOR_CORE && !allow_tensor_cores)) {
      return false;
    }
  }
  return true;
}

bool needs_compiling(const Descriptor& engine) {
  const auto behaviour = engine.read<cudnnBackendBehaviorNote_t>(
      CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, CUDNN_TYPE_BEHAVIOR_NOTE, CUDNN_BEHAVIOR_NOTE_TYPE_COUNT);
  return std::ranges::count(behaviour, CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION) > 0;
}

class Cudnn : public Library {
 public:
  Cudnn() {
    cudnnHandle_t handle = nullptr;
    check(cudnnCreate(&handle), "start");
    handle_.reset(handle);
  }

  void offer(const Request& request) override {
    const Step& step = request.problem.step;
    const std::vector<Descriptor> operations = operations_of(request.problem);
    if (operations.empty()) return;
    const bool allow_tensor_cores = request.use_tf32 || step.output.dtype != DType::float32;
    const std::vector<Descriptor> configurations = configurations_for(operations);
    const auto offer_all = [&](bool compiled) {
      bool any = false;
      for (const Descriptor& configuration : configurations) {
        const Descriptor engine =
            configuration
                .read_parts(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR, 1)
                .at(0);
        if (needs_compiling(engine) != compiled || !is_acceptable(engine, allow_tensor_cores))
          continue;
        const std::string name = detail::concat(
            "cuDNN choice ", &configuration - configurations.data(), ", engine ",
            engine.read<std::int64_t>(CUDNN_ATTR_ENGINE_GLOBAL_INDEX, CUDNN_TYPE_INT64).at(0));
        if (!request.only.empty() && request.only != name) continue;
        auto routine = prepare(name, configuration, step);
        any |= routine.has_value();
        if (routine && !request.take(std::move(*routine))) break;
        if (compiled && any) break;
      }
      return any;
    };
    // Compiling is slow, so it is the last resort, after an epilogue of our own too.
    if (!offer_all(false) && operations.size() == 1) offer_all(true);
  }

 private:
  std::vector<Descriptor> configurations_for(const std::vector<Descriptor>& operations) {
    const std::lock_guard lock(mutex_);
    // The handle still names the last run's stream, which may be gone or capturing.
    check(cudnnSetStream(handle_.get(), idle_.get()), "use a stream");
    Descriptor graph(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
    graph.set_parts(CUDNN_ATTR_OPERATIONGRAPH_OPS, operations)
        .set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, handle_.get());
    if (!graph.try_finalize()) return {};
    std::vector<Descriptor> configurations;
    for (const cudnnBackendHeurMode_t mode : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK}) {
      Descriptor advice(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
      advice.set_parts(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, {graph})
          .set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, mode);
      if (!advice.try_finalize()) continue;
      std::ranges::move(advice.read_parts(CUDNN_ATTR_ENGINEHEUR_RESULTS,
                                          CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, most_configurations),
                        std::back_inserter(configurations));
    }
    return configurations;
  }

  std::optional<Routine> prepare(const std::string& name, const Descriptor& configuration,
                                 const Step& step) {
    const std::lock_guard lock(mutex_);
    check(cudnnSetStream(handle_.get(), idle_.get()), "use a stream");
    Descriptor plan(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
    plan.set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, handle_.get())
        .set_parts(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, {configuration});
    if (!plan.try_finalize()) return std::nullopt;
    const auto* attention = std::get_if<Attention>(&step.work);
    const auto call = [this, plan, tensors = step.inputs.size() + 1,
                       scale =
                           attention != nullptr ? std::optional(attention->scale) : std::nullopt](
                          const Arguments& arguments, cudaStream_t stream) {
      std::vector<void*> pointers(arguments.at, arguments.at + tensors);
      alignas(32) float factor = scale.value_or(1);  // as its descriptor promises
      if (scale) pointers.push_back(&factor);
      execute(plan, pointers, library_workspace(arguments), stream);
    };
    const auto workspace =
        plan.read<std::int64_t>(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64);
    return Routine{name, static_cast<std::size_t>(workspace.at(0)), call};
  }

  void execute(const Descriptor& plan, std::span<void* const> pointers, void* workspace,
               cudaStream_t stream) {
    constexpr std::array<std::int64_t, 5> ids{1, 2, 3, 4, 5};
    Descriptor bindings(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
    bindings.set_all(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, pointers)
        .set_all(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64,
                 std::span(ids).first(pointers.size()))
        .set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, workspace)
        .finalize();
    const std::lock_guard lock(mutex_);
    check(cudnnSetStream(handle_.get(), stream), "use a stream");
    check(cudnnBackendExecute(handle_.get(), plan.get(), bindings.get()), "run a kernel");
  }

  std::mutex mutex_;
  OwnedStream idle_ = make_stream();
  Owner<cudnnHandle_t, cudnnDestroy> handle_;
};

}  // namespace

std::unique_ptr<Library> open_cudnn() { return std::make_unique<Cudnn>(); }

std::size_t cudnn_version() { return cudnnGetVersion(); }

}  // namespace tensorbus::provider::cuda
