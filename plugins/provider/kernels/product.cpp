#include "kernels/product.hpp"

#include <algorithm>
#include <numeric>

namespace tensorbus::provider {
namespace {

const Dims pixel_axes{0, 2, 3};
const Dims filter_axes{2, 3, 1};

Product::Strides strides_of_matrices(const Tensor& tensor) {
  const Dims& shape = tensor.shape;
  const std::int64_t line = shape[1] > 1 ? tensor.strides[1] : shape[2];
  return {shape[0] > 1 ? tensor.strides[0] : 0, line};
}

Product::Strides strides_of_images(const Tensor& tensor, std::int64_t groups) {
  const Run pixels = innermost_run(tensor, pixel_axes);
  return {groups > 1 ? tensor.shape[1] / groups : 0,
          pixels.size > 1 ? pixels.stride : tensor.shape[1]};
}

}  // namespace

Expression whole_epilogue(const Step& step, bool scales) {
  Expression terms{{Op::result, DType::float32}};
  const auto apply = [&](Op op, const Term& operand) {
    const int last = static_cast<int>(terms.size()) - 1;
    terms.push_back(operand);
    terms.push_back({op, DType::float32, {last, last + 1}});
  };
  if (const auto* product = std::get_if<MatMul>(&step.work);
      scales && product && product->alpha != 1)
    apply(Op::multiply, {.op = Op::literal, .type = DType::float32, .real = product->alpha});
  for (std::size_t slot = 2; slot < step.operand_count(); ++slot) {
    apply(Op::add, {.op = Op::input,
                    .type = step.inputs[slot].dtype,
                    .integer = static_cast<std::int64_t>(slot)});
  }
  const int sum = static_cast<int>(terms.size()) - 1;
  for (Term term : step.epilogue) {
    for (int& operand : term.operands) operand += sum + 1;
    terms.push_back(term.op == Op::result ? Term{Op::cast, DType::float32, {sum}} : term);
  }
  return terms;
}

Product::Product(const Problem& any_problem)
    : problem(any_problem),
      convolution(std::get_if<Convolution>(&problem.step.work)),
      dtype(problem.step.inputs[1].dtype) {
  const Tensor& first = problem.step.inputs[0];
  const Tensor& second = problem.step.inputs[1];
  if (convolution == nullptr) {
    batch = first.shape[0];
    rows = first.shape[1];
    columns = second.shape[1];
    channels = depth = first.shape[2];
    left = strides_of_matrices(first);
    right = strides_of_matrices(second);
    return;
  }
  batch = convolution->groups;
  rows = count_along(problem.step.output, pixel_axes);
  columns = second.shape[0] / batch;
  depth = count_along(second, filter_axes);
  channels = second.shape[1];
  left = strides_of_images(first, batch);
  right.line = second.shape[0] > 1 ? second.strides[0] : depth;
  right.batch = batch > 1 ? columns * right.line : 0;
}

Product::Strides Product::strides_like_output(std::size_t slot) const {
  const Tensor& tensor = problem.tensor(slot);
  return convolution != nullptr ? strides_of_images(tensor, batch) : strides_of_matrices(tensor);
}

int Product::chunk() const {
  std::int64_t common = channels;
  for (const std::int64_t multiple : {left.batch, left.line, problem.tensor(0).offset, right.batch,
                                      right.line, problem.tensor(1).offset}) {
    common = std::gcd(common, multiple);
  }
  return width_dividing(common, static_cast<int>(vector_alignment / size_of(dtype)));
}

bool Product::is_pointwise() const {
  if (convolution == nullptr) return true;
  const Window& window = convolution->window;
  constexpr Window::Pair ones{1, 1};
  return window.size == ones && window.stride == ones && window.pad_before == Window::Pair{} &&
         window.pad_after == Window::Pair{};
}

bool Product::has_plain_columns() const {
  const Run run = innermost_run(problem.tensor(1), convolution != nullptr ? filter_axes : Dims{2});
  return run.size == depth && (run.stride == 1 || depth == 1);
}

void Product::write(Writer& writer, int width) const {
  writer.type("T", dtype);
  writer.type("Left", problem.tensor(0).dtype);
  writer.constants({{"batch", batch},
                    {"columns", columns},
                    {"depth", depth},
                    {"channels", channels},
                    {"width", width},
                    {"row_stride", left.line},
                    {"rows_batch_stride", left.batch},
                    {"columns_per_group", convolution != nullptr ? columns : 0}});
  bool is_padded = false;
  Position position{{{"batch", {0}}, {"row", {1}}, {"column", {2}}}, width};
  if (convolution != nullptr) {
    const Window& window = convolution->window;
    is_padded = window.pad_before != Window::Pair{} || window.pad_after != Window::Pair{};
    position.indices = {{"batch", {}}, {"row", pixel_axes}, {"column", {1}}};
    if (!is_pointwise() || channels == 1) {
      const Dims& in = problem.step.inputs[0].shape;
      const Dims& out = problem.step.output.shape;
      writer.constants(
          {{"height", in[2]}, {"breadth", in[3]}, {"out_height", out[2]}, {"out_breadth", out[3]}});
      writer.window(window);
    }
  }
  writer.flags({{"is_pointwise", is_pointwise() && (convolution == nullptr || channels > 1)},
                {"is_padded", is_padded},
                {"has_constant_weights", problem.is_constant(1)}});
  writer.epilogue(whole_epilogue(problem.step, true), position);
}

void Product::write_weights(Writer& writer) const {
  writer.constants({{"chunk", chunk()}});
  Position position{{{"batch", {0}}, {"column", {1}}, {"k", {2}}}, chunk()};
  if (convolution != nullptr)
    position.indices = {{"batch", {}}, {"column", {0}}, {"k", filter_axes}};
  writer.reader("weights", 1, position);
}

}  // namespace tensorbus::provider
