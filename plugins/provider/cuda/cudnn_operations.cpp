#include "cuda/cudnn_operations.hpp"

#include <optional>

#include "cuda/routine.hpp"
#include "kernels/product.hpp"

namespace tensorbus::provider::cuda {
namespace {

cudnnDataType_t type_of(DType dtype) {
  if (dtype == DType::float32) return CUDNN_DATA_FLOAT;
  return dtype == DType::float16 ? CUDNN_DATA_HALF : CUDNN_DATA_BFLOAT16;
}

/// Ids from here on are never stored.
constexpr std::size_t first_virtual_id = 11;

Descriptor describe(const Tensor& view, std::size_t id) {
  const auto alignment = static_cast<std::int64_t>(std::min<std::size_t>(alignment_of(view), 32));
  return Descriptor(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
      .set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, type_of(view.dtype))
      .set_all(CUDNN_ATTR_TENSOR_DIMENSIONS, CUDNN_TYPE_INT64, view.shape)
      .set_all(CUDNN_ATTR_TENSOR_STRIDES, CUDNN_TYPE_INT64, view.strides)
      .set(CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_INT64, static_cast<std::int64_t>(id))
      .set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, CUDNN_TYPE_INT64, alignment)
      .set(CUDNN_ATTR_TENSOR_IS_VIRTUAL, CUDNN_TYPE_BOOLEAN, id >= first_virtual_id);
}

/// cuDNN tells a layout by its strides, even by those of axes with one element.
Descriptor image(Tensor view, std::int64_t pixel_stride, std::size_t id) {
  const Dims& shape = view.shape;
  view.strides = dense_strides({shape[0], pixel_stride, shape[2], shape[3]}, channels_last());
  return describe(view, id).finalize();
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
std::vector<Descriptor> convolution_of(const Problem& problem) {
  const Step& step = problem.step;
  if (!step.epilogue.empty() && step.activation() != Op::relu) return {};
  const Product product(problem);
  const auto& [window, groups, addends] = *product.convolution;
  const Dims& shape = step.output.shape;
  const auto like_output = [&](std::size_t slot) {
    return image(problem.tensor(slot), product.strides_like_output(slot).line, slot + 1);
  };
  std::vector<std::optional<Descriptor>> stages;
  if (addends.residual) stages.emplace_back(like_output(addends.bias ? 3 : 2));
  if (addends.bias) {
    Tensor bias = step.inputs[2];
    bias.shape = {1, shape[1], 1, 1};
    stages.emplace_back(image(bias, shape[1], 3));
  }
  if (!step.epilogue.empty()) stages.emplace_back();

  std::vector<Descriptor> results;
  while (results.size() < stages.size())
    results.push_back(
        image({-1, DType::float32, shape}, shape[1], first_virtual_id + results.size()));
  results.push_back(like_output(problem.output_slot()));

  std::vector<Descriptor> operations{convolve(window, image(step.inputs[0], product.left.line, 1),
                                              image(step.inputs[1], product.channels, 2),
                                              results[0])};
  for (std::size_t i = 0; i < stages.size(); ++i)
    operations.push_back(pointwise(results[i], stages[i], results[i + 1]));
  return operations;
}

std::vector<Descriptor> attention_of([[maybe_unused]] const Problem& problem) {
#if CUDNN_VERSION >= 91301
  if (cudnnGetVersion() < 91301) return {};
  const auto tensor = [&](std::size_t slot) {
    Tensor view = problem.tensor(slot);
    for (std::size_t axis = 0; axis < 3; ++axis) {
      if (view.shape[axis] == 1) view.strides[axis] = view.count();
    }
    return describe(view, slot + 1).finalize();
  };
  const Descriptor scale = describe({-1, DType::float32, Dims(4, 1), Dims(4, 1)}, 5)
                               .set(CUDNN_ATTR_TENSOR_IS_BY_VALUE, CUDNN_TYPE_BOOLEAN, true)
                               .finalize();
  Descriptor operation(CUDNN_BACKEND_OPERATION_SDPA_FWD_DESCRIPTOR);
  operation.set_parts(CUDNN_ATTR_OPERATION_SDPA_FWD_QDESC, {tensor(0)})
      .set_parts(CUDNN_ATTR_OPERATION_SDPA_FWD_KDESC, {tensor(1)})
      .set_parts(CUDNN_ATTR_OPERATION_SDPA_FWD_VDESC, {tensor(2)})
      .set_parts(CUDNN_ATTR_OPERATION_SDPA_FWD_ODESC, {tensor(3)})
      .set_parts(CUDNN_ATTR_OPERATION_SDPA_FWD_SCALEDESC, {scale});
  if (operation.try_finalize()) return {operation};
#endif
  return {};
}

}  // namespace

std::vector<Descriptor> operations_of(const Problem& problem) {
  return problem.step.addends() != nullptr ? convolution_of(problem) : attention_of(problem);
}

}  // namespace tensorbus::provider::cuda
