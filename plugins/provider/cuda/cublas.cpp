// Matrix products, by cuBLASLt. Its matrices are column-major, so it is asked for the transpose:
// [n, m] = [k, n]^T [k, m].
#include <cublasLt.h>

#include <array>
#include <mutex>

#include "cuda/handles.hpp"
#include "cuda/routine.hpp"
#include "kernels/product.hpp"

namespace tensorbus::provider::cuda {
namespace {

constexpr std::size_t most_workspace = std::size_t{16} << 20;

void check(cublasStatus_t status, const char* action) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  detail::fail<std::runtime_error>("cuBLASLt cannot ", action, ": ",
                                   cublasLtGetStatusString(status));
}

using Layout = Owner<cublasLtMatrixLayout_t, cublasLtMatrixLayoutDestroy>;

Layout make_layout(const Product& product, std::int64_t rows, std::int64_t columns,
                   Product::Strides strides) {
  const DType dtype = product.dtype;
  const std::int64_t batch = product.batch;
  const cudaDataType_t type =
      dtype == DType::float32 ? CUDA_R_32F : (dtype == DType::float16 ? CUDA_R_16F : CUDA_R_16BF);
  cublasLtMatrixLayout_t made = nullptr;
  check(cublasLtMatrixLayoutCreate(&made, type, rows, columns, strides.line), "describe a matrix");
  Layout layout(made);
  const auto set = [&](cublasLtMatrixLayoutAttribute_t name, auto value) {
    check(cublasLtMatrixLayoutSetAttribute(made, name, &value, sizeof value), "describe a matrix");
  };
  if (batch > 1) {
    set(CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, static_cast<std::int32_t>(batch));
    set(CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, strides.batch);
  }
  return layout;
}

std::optional<cublasLtEpilogue_t> epilogue_of(const Step& step) {
  const bool bias = step.addends()->bias;
  if (step.epilogue.empty()) return bias ? CUBLASLT_EPILOGUE_BIAS : CUBLASLT_EPILOGUE_DEFAULT;
  if (step.activation() == Op::relu)
    return bias ? CUBLASLT_EPILOGUE_RELU_BIAS : CUBLASLT_EPILOGUE_RELU;
  // Its GELU is the one with tanh, and not good to all the bits of a float32.
  if (step.activation() == Op::gelu_tanh && step.output.dtype != DType::float32)
    return bias ? CUBLASLT_EPILOGUE_GELU_BIAS : CUBLASLT_EPILOGUE_GELU;
  return std::nullopt;
}

float alpha_of(const Step& step) {
  const auto* product = std::get_if<MatMul>(&step.work);
  return product != nullptr ? product->alpha : 1;
}

struct Operation {
  Operation(const Product& product, cublasLtEpilogue_t epilogue, bool use_tf32)
      : addends(*product.problem.step.addends()),
        alpha(alpha_of(product.problem.step)),
        output_slot(product.problem.output_slot()),
        addend_slot(addends.residual ? (addends.bias ? 3 : 2) : output_slot),
        weights(make_layout(product, product.depth, product.columns, product.right)),
        input(make_layout(product, product.depth, product.rows, product.left)),
        addend(make_layout(product, product.columns, product.rows,
                           product.strides_like_output(addend_slot))),
        output(make_layout(product, product.columns, product.rows,
                           product.strides_like_output(output_slot))) {
    const bool tf32 = use_tf32 && product.dtype == DType::float32;
    cublasLtMatmulDesc_t made = nullptr;
    check(cublasLtMatmulDescCreate(&made, tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F,
                                   CUDA_R_32F),
          "describe a product");
    description.reset(made);
    set(CUBLASLT_MATMUL_DESC_TRANSA, CUBLAS_OP_T);
    set(CUBLASLT_MATMUL_DESC_EPILOGUE, epilogue);
    // The heuristic looks only at this address's alignment.
    if (addends.bias) {
      set(CUBLASLT_MATMUL_DESC_BIAS_POINTER,
          reinterpret_cast<void*>(alignment_of(product.problem.tensor(2))));
    }
  }

  template <class T>
  void set(cublasLtMatmulDescAttributes_t name, T value) {
    check(cublasLtMatmulDescSetAttribute(description.get(), name, &value, sizeof(T)),
          "describe a product");
  }

  const Addends addends;
  const float alpha;
  const std::size_t output_slot, addend_slot;
  const Layout weights, input, addend, output;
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

  void offer(const Request& request) override {
    const std::optional<cublasLtEpilogue_t> epilogue = epilogue_of(request.problem.step);
    if (!epilogue) return;
    const auto operation =
        std::make_shared<Operation>(Product(request.problem), *epilogue, request.use_tf32);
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
    const auto alignment = [&](std::size_t slot) {
      return static_cast<std::uint32_t>(alignment_of(request.problem.tensor(slot)));
    };
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, alignment(1));
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, alignment(0));
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, alignment(operation->addend_slot));
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, alignment(operation->output_slot));

    std::array<cublasLtMatmulHeuristicResult_t, 8> results{};
    int count = 0;
    if (cublasLtMatmulAlgoGetHeuristic(
            handle_.get(), operation->description.get(), operation->weights.get(),
            operation->input.get(), operation->addend.get(), operation->output.get(), made,
            results.size(), results.data(), &count) != CUBLAS_STATUS_SUCCESS) {
      return;
    }
    for (int i = 0; i < count; ++i) {
      const std::string name = detail::concat("cuBLASLt choice ", i);
      if (!request.only.empty() && request.only != name) continue;
      const auto call = [this, operation, choice = results.at(i)](const Arguments& arguments,
                                                                  cudaStream_t stream) {
        execute(*operation, choice, arguments, stream);
      };
      if (!request.take({name, results.at(i).workspaceSize, call})) return;
    }
  }

 private:
  void execute(Operation& operation, const cublasLtMatmulHeuristicResult_t& choice,
               const Arguments& arguments, cudaStream_t stream) {
    const float beta = operation.addends.residual ? 1 : 0;
    const std::lock_guard lock(operation.mutex);
    if (operation.addends.bias) operation.set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, arguments.at[2]);
    check(cublasLtMatmul(handle_.get(), operation.description.get(), &operation.alpha,
                         arguments.at[1], operation.weights.get(), arguments.at[0],
                         operation.input.get(), &beta, arguments.at[operation.addend_slot],
                         operation.addend.get(), arguments.at[operation.output_slot],
                         operation.output.get(), &choice.algo, library_workspace(arguments),
                         choice.workspaceSize, stream),
          "multiply matrices");
  }

  Owner<cublasLtHandle_t, cublasLtDestroy> handle_;
};

}  // namespace

std::unique_ptr<Library> open_cublas() { return std::make_unique<MatrixProducts>(); }

std::size_t cublas_version() { return cublasLtGetVersion(); }

}  // namespace tensorbus::provider::cuda
