// Matrix products, by cuBLASLt. Its matrices are column-major, so it is asked for the transpose:
// [n, m] = [k, n]^T [k, m].
#include <cublasLt.h>

#include <array>
#include <mutex>

#include "cuda/handles.hpp"
#include "cuda/routine.hpp"

namespace tensorbus::provider::cuda {
namespace {

constexpr std::size_t most_workspace = std::size_t{16} << 20;

void check(cublasStatus_t status, const char* action) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  detail::fail<std::runtime_error>("cuBLASLt cannot ", action, ": ",
                                   cublasLtGetStatusString(status));
}

using Layout = Owner<cublasLtMatrixLayout_t, cublasLtMatrixLayoutDestroy>;

Layout make_layout(DType dtype, std::int64_t batch, std::int64_t rows, std::int64_t columns) {
  const cudaDataType_t type =
      dtype == DType::float32 ? CUDA_R_32F : (dtype == DType::float16 ? CUDA_R_16F : CUDA_R_16BF);
  cublasLtMatrixLayout_t made = nullptr;
  check(cublasLtMatrixLayoutCreate(&made, type, rows, columns, rows), "describe a matrix");
  Layout layout(made);
  const auto set = [&](cublasLtMatrixLayoutAttribute_t name, auto value) {
    check(cublasLtMatrixLayoutSetAttribute(made, name, &value, sizeof value), "describe a matrix");
  };
  if (batch > 1) {
    set(CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, static_cast<std::int32_t>(batch));
    set(CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, rows * columns);
  }
  return layout;
}

struct Problem {
  Problem(const MatMul& product, DType dtype, bool use_tf32)
      : work(product),
        weights(make_layout(dtype, work.batch, work.k, work.n)),
        input(make_layout(dtype, work.batch, work.k, work.m)),
        output(make_layout(dtype, work.batch, work.n, work.m)) {
    const bool tf32 = use_tf32 && dtype == DType::float32;
    cublasLtMatmulDesc_t made = nullptr;
    check(cublasLtMatmulDescCreate(&made, tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F,
                                   CUDA_R_32F),
          "describe a product");
    description.reset(made);
    set(CUBLASLT_MATMUL_DESC_TRANSA, CUBLAS_OP_T);
    const cublasLtEpilogue_t with_bias =
        work.epilogue.relu ? CUBLASLT_EPILOGUE_RELU_BIAS : CUBLASLT_EPILOGUE_BIAS;
    const cublasLtEpilogue_t without =
        work.epilogue.relu ? CUBLASLT_EPILOGUE_RELU : CUBLASLT_EPILOGUE_DEFAULT;
    set(CUBLASLT_MATMUL_DESC_EPILOGUE, work.epilogue.bias ? with_bias : without);
    // The heuristic looks only at this address's alignment.
    if (work.epilogue.bias)
      set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, reinterpret_cast<void*>(arena_alignment));
  }

  template <class T>
  void set(cublasLtMatmulDescAttributes_t name, T value) {
    check(cublasLtMatmulDescSetAttribute(description.get(), name, &value, sizeof(T)),
          "describe a product");
  }

  const MatMul work;
  const Layout weights, input, output;
  Owner<cublasLtMatmulDesc_t, cublasLtMatmulDescDestroy> description;
  std::mutex mutex;  // the description holds the address of the bias
};

class MatrixProducts : public Library {
 public:
  MatrixProducts() {
    cublasLtHandle_t handle = nullptr;
    check(cublasLtCreate(&handle), "start");
    handle_.reset(handle);
  }

  void offer(const Step& step, bool use_tf32, const RoutineSink& sink) override {
    const auto problem =
        std::make_shared<Problem>(std::get<MatMul>(step.work), step.output.dtype, use_tf32);
    cublasLtMatmulPreference_t made = nullptr;
    check(cublasLtMatmulPreferenceCreate(&made), "take preferences");
    const Owner<cublasLtMatmulPreference_t, cublasLtMatmulPreferenceDestroy> preference(made);
    const auto prefer = [&](cublasLtMatmulPreferenceAttributes_t name, auto value) {
      check(cublasLtMatmulPreferenceSetAttribute(made, name, &value, sizeof value),
            "take preferences");
    };
    prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, most_workspace);
    // Partial sums stay in float32.
    prefer(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
           std::uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});

    std::array<cublasLtMatmulHeuristicResult_t, 8> results{};
    int count = 0;
    if (cublasLtMatmulAlgoGetHeuristic(
            handle_.get(), problem->description.get(), problem->weights.get(), problem->input.get(),
            problem->output.get(), problem->output.get(), made, results.size(), results.data(),
            &count) != CUBLAS_STATUS_SUCCESS) {
      return;
    }
    for (int i = 0; i < count; ++i) {
      const auto queue = [this, problem, choice = results.at(i)](
                             const Pointers& pointers, void* workspace, cudaStream_t stream) {
        execute(*problem, choice, pointers, workspace, stream);
      };
      if (!sink({detail::concat("cuBLASLt choice ", i), results.at(i).workspaceSize, queue}))
        return;
    }
  }

 private:
  void execute(Problem& problem, const cublasLtMatmulHeuristicResult_t& choice,
               const Pointers& pointers, void* workspace, cudaStream_t stream) {
    const Epilogue& epilogue = problem.work.epilogue;
    const int after_bias = epilogue.bias ? 3 : 2;
    void* output = pointers.at[epilogue.residual ? after_bias + 1 : after_bias];
    const float beta = epilogue.residual ? 1 : 0;
    const std::lock_guard lock(problem.mutex);
    if (epilogue.bias) problem.set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, pointers.at[2]);
    check(
        cublasLtMatmul(handle_.get(), problem.description.get(), &problem.work.alpha,
                       pointers.at[1], problem.weights.get(), pointers.at[0], problem.input.get(),
                       &beta, pointers.at[after_bias], problem.output.get(), output,
                       problem.output.get(), &choice.algo, workspace, choice.workspaceSize, stream),
        "multiply matrices");
  }

  Owner<cublasLtHandle_t, cublasLtDestroy> handle_;
};

}  // namespace

std::unique_ptr<Library> open_matrix_products() { return std::make_unique<MatrixProducts>(); }

}  // namespace tensorbus::provider::cuda
