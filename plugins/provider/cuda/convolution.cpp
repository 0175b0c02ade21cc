// Convolutions, by cuDNN's graph API.
#include <mutex>
#include <optional>
#include <span>

#include "cuda/cudnn_descriptor.hpp"
#include "cuda/routine.hpp"

namespace tensorbus::provider::cuda {
namespace {

constexpr std::size_t most_configurations = 100;

cudnnDataType_t type_of(DType dtype) {
  if (dtype == DType::float32) return CUDNN_DATA_FLOAT;
  return dtype == DType::float16 ? CUDNN_DATA_HALF : CUDNN_DATA_BFLOAT16;
}

/// A tensor's id is its place among the step's pointers, plus one. Higher ids are never stored.
Descriptor tensor(DType dtype, const Dims& shape, std::size_t id) {
  return Descriptor(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
      .set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, type_of(dtype))
      .set_all(CUDNN_ATTR_TENSOR_DIMENSIONS, CUDNN_TYPE_INT64, shape)
      .set_all(CUDNN_ATTR_TENSOR_STRIDES, CUDNN_TYPE_INT64, dense_strides(shape, channels_last()))
      .set(CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_INT64, static_cast<std::int64_t>(id))
      .set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, CUDNN_TYPE_INT64, std::int64_t{32})
      .set(CUDNN_ATTR_TENSOR_IS_VIRTUAL, CUDNN_TYPE_BOOLEAN, id > max_operands)
      .finalize();
}

Descriptor convolve(const Window& window, const Descriptor& x, const Descriptor& filters,
                    const Descriptor& y) {
  const Descriptor convolution =
      Descriptor(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR)
          .set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
          .set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE,
               CUDNN_CROSS_CORRELATION)
          .set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, CUDNN_TYPE_INT64, std::int64_t{2})
          .set_all(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, CUDNN_TYPE_INT64, window.pad_before)
          .set_all(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, CUDNN_TYPE_INT64, window.pad_after)
          .set_all(CUDNN_ATTR_CONVOLUTION_DILATIONS, CUDNN_TYPE_INT64, window.dilation)
          .set_all(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, CUDNN_TYPE_INT64, window.stride)
          .finalize();
  return Descriptor(CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR)
      .set_parts(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, {x})
      .set_parts(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W, {filters})
      .set_parts(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y, {y})
      .set_parts(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC, {convolution})
      .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA, CUDNN_TYPE_FLOAT, 1.0F)
      .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA, CUDNN_TYPE_FLOAT, 0.0F)
      .finalize();
}

/// Adds `addend`, or without one applies ReLU.
Descriptor pointwise(const Descriptor& x, const std::optional<Descriptor>& addend,
                     const Descriptor& y) {
  const Descriptor function =
      Descriptor(CUDNN_BACKEND_POINTWISE_DESCRIPTOR)
          .set(CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE,
               addend ? CUDNN_POINTWISE_ADD : CUDNN_POINTWISE_RELU_FWD)
          .set(CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
          .finalize();
  Descriptor operation(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR);
  if (addend) operation.set_parts(CUDNN_ATTR_OPERATION_POINTWISE_BDESC, {*addend});
  return operation.set_parts(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, {function})
      .set_parts(CUDNN_ATTR_OPERATION_POINTWISE_XDESC, {x})
      .set_parts(CUDNN_ATTR_OPERATION_POINTWISE_YDESC, {y})
      .set(CUDNN_ATTR_OPERATION_POINTWISE_ALPHA1, CUDNN_TYPE_FLOAT, 1.0F)
      .set(CUDNN_ATTR_OPERATION_POINTWISE_ALPHA2, CUDNN_TYPE_FLOAT, 1.0F)
      .finalize();
}

/// Residual, bias, ReLU: the order that cuDNN's precompiled fusions know.
std::vector<Descriptor> operations_of(const Step& step) {
  const auto& [window, epilogue] = std::get<Convolution>(step.work);
  const DType dtype = step.output.dtype;
  const Dims& shape = step.output.shape;
  std::vector<std::optional<Descriptor>> stages;
  if (epilogue.residual) stages.emplace_back(tensor(dtype, shape, step.inputs.size()));
  if (epilogue.bias) stages.emplace_back(tensor(dtype, {1, shape[1], 1, 1}, 3));
  if (epilogue.relu) stages.emplace_back();

  std::vector<Descriptor> results;
  while (results.size() < stages.size())
    results.push_back(tensor(DType::float32, shape, max_operands + 1 + results.size()));
  results.push_back(tensor(dtype, shape, step.inputs.size() + 1));

  std::vector<Descriptor> operations{convolve(window, tensor(dtype, step.inputs[0].shape, 1),
                                              tensor(dtype, step.inputs[1].shape, 2), results[0])};
  for (std::size_t i = 0; i < stages.size(); ++i)
    operations.push_back(pointwise(results[i], stages[i], results[i + 1]));
  return operations;
}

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

class Convolutions : public Library {
 public:
  Convolutions() {
    cudnnHandle_t handle = nullptr;
    check(cudnnCreate(&handle), "start");
    handle_.reset(handle);
  }

  void offer(const Step& step, bool use_tf32, const RoutineSink& sink) override {
    const bool allow_tensor_cores = use_tf32 || step.output.dtype != DType::float32;
    const std::vector<Descriptor> configurations = configurations_for(step);
    const auto offer_all = [&](bool compiled) {
      bool any = false;
      for (const Descriptor& configuration : configurations) {
        const Descriptor engine =
            configuration
                .read_parts(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR, 1)
                .at(0);
        if (needs_compiling(engine) != compiled || !is_acceptable(engine, allow_tensor_cores))
          continue;
        auto routine = prepare(configuration, engine, step.inputs.size() + 1);
        any |= routine.has_value();
        if (routine && !sink(std::move(*routine))) break;
      }
      return any;
    };
    // Compiling is slow, so it is the last resort, after an epilogue of our own too.
    if (!offer_all(false) && step.epilogue()->empty()) offer_all(true);
  }

 private:
  std::vector<Descriptor> configurations_for(const Step& step) {
    const std::lock_guard lock(mutex_);
    // The handle still names the last run's stream, which may be gone or capturing.
    check(cudnnSetStream(handle_.get(), idle_.get()), "use a stream");
    Descriptor graph(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
    graph.set_parts(CUDNN_ATTR_OPERATIONGRAPH_OPS, operations_of(step))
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

  std::optional<Routine> prepare(const Descriptor& configuration, const Descriptor& engine,
                                 std::size_t tensors) {
    const std::lock_guard lock(mutex_);
    check(cudnnSetStream(handle_.get(), idle_.get()), "use a stream");
    Descriptor plan(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
    plan.set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, handle_.get())
        .set_parts(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, {configuration});
    if (!plan.try_finalize()) return std::nullopt;
    return Routine{
        detail::concat(
            "cuDNN engine ",
            engine.read<std::int64_t>(CUDNN_ATTR_ENGINE_GLOBAL_INDEX, CUDNN_TYPE_INT64).at(0)),
        static_cast<std::size_t>(
            plan.read<std::int64_t>(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64)
                .at(0)),
        [this, plan, tensors](const Pointers& pointers, void* workspace, cudaStream_t stream) {
          execute(plan, std::span(pointers.at, tensors), workspace, stream);
        }};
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
    check(cudnnBackendExecute(handle_.get(), plan.get(), bindings.get()), "run a convolution");
  }

  std::mutex mutex_;
  OwnedStream idle_ = make_stream();
  Owner<cudnnHandle_t, cudnnDestroy> handle_;
};

}  // namespace

std::unique_ptr<Library> open_convolutions() { return std::make_unique<Convolutions>(); }

}  // namespace tensorbus::provider::cuda
