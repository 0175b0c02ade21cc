#include "interpreter.hpp"

#include <algorithm>
#include <cstring>
#include <stdexcept>

#include "planner/host_steps.hpp"

namespace tensorbus::provider {
namespace {

/// Checks a step against the words of plan.hpp, with none of the planner's own tests.
class Promises {
 public:
  Promises(const Plan& plan, const Step& step) : plan_(plan), step_(step) {}

  void check() const {
    require(step_.inputs.size() <= max_inputs && step_.output.count() > 0, "steps are of a size");
    for (std::size_t i = 0; i < step_.inputs.size(); ++i) {
      check_bounds(step_.inputs[i]);
      require(i < step_.operand_count() || step_.inputs[i].shape == step_.output.shape,
              "an epilogue's inputs have the output's shape");
    }
    check_bounds(step_.output);
    require(step_.output.without_repeats().shape == step_.output.shape,
            "no element is written twice");
    check_terms(step_.epilogue, step_.operand_count(), step_.inputs.size());
    if (step_.source() != nullptr) check_terms(*step_.source(), 0, step_.operand_count());
    std::visit([&](const auto& work) { check(work); }, step_.work);
  }

 private:
  void require(bool holds, const char* promise) const {
    if (!holds) throw std::logic_error(to_string(step_) + " breaks a promise: " + promise);
  }

  bool is_callers(const Tensor& tensor) const {
    const Place place = plan_.buffers[tensor.buffer].place;
    return place == Place::input || place == Place::output;
  }

  void check_bounds(const Tensor& tensor) const {
    std::int64_t low = tensor.offset;
    std::int64_t high = tensor.offset;
    for (std::size_t i = 0; i < tensor.rank(); ++i)
      (tensor.strides[i] < 0 ? low : high) += tensor.strides[i] * (tensor.shape[i] - 1);
    require(tensor.count() == 0 ||
                (low >= 0 && high * size_of(tensor.dtype) < plan_.buffers[tensor.buffer].bytes),
            "views lie inside their buffers");
  }

  void check_terms(const Expression& expression, std::size_t first, std::size_t end) const {
    for (const Term& term : expression) {
      if (term.op == Op::input || term.op == Op::fetch) {
        const std::size_t slot = term.integer;
        require(slot >= first && slot < end && term.type == step_.inputs[slot].dtype,
                "terms name their inputs");
      } else if (term.op != Op::cast) {
        require(term.type == held_as(term.type), "terms have held types");
      }
      const int count = operand_count(term.op);
      for (int i = term.op == Op::select ? 2 : 1; i < count; ++i) {
        require(held_as(expression[term.operands.at(i)].type) ==
                    held_as(expression[term.operands.at(i - 1)].type),
                "operands have one type");
      }
    }
  }

  void check_aligned(const Tensor& tensor, const Dims& order, DType dtype) const {
    require(!is_callers(tensor) && tensor.dtype == dtype && held_as(dtype) == DType::float32,
            "operands are ours, and of one float type");
    require(tensor.byte_offset() % vector_alignment == 0 && tensor.strides[order.back()] == 1,
            "operands are aligned");
    for (std::size_t i = 0; i + 1 < order.size() && !tensor.is_dense(order); ++i) {
      require(tensor.strides[order[i]] >= 0 &&
                  tensor.strides[order[i]] * size_of(dtype) % vector_alignment == 0,
              "strides are aligned");
    }
  }

  /// Returns the residual and the output.
  std::vector<Tensor> check_addends(const Addends& addends, std::size_t channels) const {
    for (std::size_t i = 1; i < step_.inputs.size(); ++i)
      require(!is_callers(step_.inputs[i]), "libraries touch no bound memory");
    if (addends.bias) {
      const Tensor& bias = step_.inputs[2];
      Dims strides(bias.rank());
      strides[channels] = 1;
      require(bias.strides == strides && bias.shape == step_.output.shape &&
                  bias.dtype == step_.inputs[1].dtype && bias.byte_offset() % vector_alignment == 0,
              "a bias is dense");
    }
    if (!addends.residual) return {step_.output};
    return {step_.inputs[addends.bias ? 3 : 2], step_.output};
  }

  void check(const Convolution& work) const {
    require(work.window.pad_before == work.window.pad_after, "padding is even");
    const Tensor& filters = step_.inputs[1];
    const bool is_depthwise = filters.shape[1] == 1 && filters.shape[0] == work.groups;
    const Dims order = is_depthwise ? Dims{1, 2, 3, 0} : channels_last();
    check_aligned(filters, order, step_.output.dtype);
    require(filters.is_dense(order), "filters are dense");
    std::vector<Tensor> images = check_addends(work.addends, 1);
    images.push_back(step_.inputs[0]);
    for (const Tensor& image : images) {
      check_aligned(image, channels_last(), filters.dtype);
      const std::int64_t pitch = image.strides[3];
      require(pitch >= image.shape[1] &&
                  image.strides ==
                      dense_strides({1, pitch, image.shape[2], image.shape[3]}, channels_last()),
              "images are dense but for their pitch");
    }
  }

  void check(const MatMul& work) const {
    require(step_.inputs[0].shape == Dims{work.batch, work.m, work.k} &&
                step_.inputs[1].shape == Dims{work.batch, work.n, work.k} &&
                step_.output.shape == Dims{work.batch, work.m, work.n},
            "matrices have the product's shapes");
    std::vector<Tensor> matrices = check_addends(work.addends, 2);
    matrices.insert(matrices.end(), {step_.inputs[0], step_.inputs[1]});
    for (const Tensor& matrix : matrices) {
      if (work.is_thin() && is_callers(matrix) && matrix.is_dense(row_major(3))) continue;
      check_aligned(matrix, row_major(3), step_.inputs[1].dtype);
      require(matrix.strides[1] >= matrix.shape[2], "rows do not overlap");
    }
  }

  void check(const Attention& work) const {
    const std::int64_t width = step_.output.shape.at(3);
    require(step_.epilogue.empty() && work.scale > 0 && width % 8 == 0 && width <= 128 &&
                size_of(step_.output.dtype) == 2,
            "attention is of the usual kind");
    for (const Tensor& tensor : {step_.inputs[0], step_.inputs[1], step_.inputs[2], step_.output})
      check_aligned(tensor, row_major(4), step_.output.dtype);
  }

  void check(const auto&) const {}

  const Plan& plan_;
  const Step& step_;
};

/// Always the last step that is ready, so that a missing dependency shows in the result.
std::vector<std::size_t> contrary_order(const Plan& plan) {
  std::vector<std::size_t> order;
  std::vector<bool> done(plan.steps.size());
  const auto is_ready = [&](std::size_t i) {
    return !done[i] &&
           std::ranges::all_of(plan.steps[i].after, [&](std::size_t k) { return done[k]; });
  };
  while (order.size() < done.size()) {
    std::size_t last = done.size() - 1;
    while (!is_ready(last)) --last;
    done[order.emplace_back(last)] = true;
  }
  return order;
}

}  // namespace

void interpret(const Plan& plan, const std::vector<std::vector<std::byte>>& constants,
               const Addresses& addresses) {
  // All ones are NaN in each float type, so a read of what no step wrote shows in the result.
  std::vector<std::byte> arena(plan.arena_bytes, std::byte{0xFF});
  std::vector<std::byte*> bases;
  for (std::size_t i = 0; i < plan.buffers.size(); ++i) {
    const Buffer& buffer = plan.buffers[i];
    const void* start = constants[i].data();
    if (buffer.place == Place::arena) start = arena.data() + buffer.position;
    if (buffer.place == Place::input) start = addresses.inputs[buffer.position];
    if (buffer.place == Place::output) start = addresses.outputs[buffer.position];
    bases.push_back(static_cast<std::byte*>(const_cast<void*>(start)));
  }
  for (const Step& step : plan.steps) {
    Promises(plan, step).check();
    const Buffer& output = plan.buffers[step.output.buffer];
    if (output.padded) std::memset(bases[step.output.buffer], 0, output.bytes);
    for (const Tensor& input : step.inputs) {
      const Buffer& buffer = plan.buffers[input.buffer];
      if (buffer.place == Place::arena && output.place == Place::arena && &buffer != &output &&
          buffer.position < output.position + output.bytes &&
          output.position < buffer.position + buffer.bytes) {
        throw std::logic_error(to_string(step) + " works in place");
      }
    }
  }
  for (const std::size_t i : contrary_order(plan)) run_on_host(plan.steps[i], bases);
}

}  // namespace tensorbus::provider
