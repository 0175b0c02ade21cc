#include "interpreter.hpp"

#include <algorithm>
#include <cstring>
#include <stdexcept>

#include "planner/host_math.hpp"

namespace tensorbus::provider {
namespace {

void require(bool holds, const Step& step, const char* promise) {
  if (!holds) throw std::logic_error(to_string(step) + " breaks a promise: " + promise);
}

float combine(Reduction reduction, float a, float b) {
  return reduction == Reduction::max ? apply_on_host({Op::max}, a, b) : a + b;
}

/// Calls `visit(position)` for each element of `shape`, in row-major order.
template <class Visit>
void for_each_position(const Dims& shape, Visit visit) {
  Dims position(shape.size());
  for (std::int64_t left = count_of(shape); left > 0; --left) {
    visit(position);
    for (std::size_t axis = shape.size(); axis-- > 0;) {
      if (++position[axis] < shape[axis]) break;
      position[axis] = 0;
    }
  }
}

/// Calls `visit(i, j, y, x)` for each tap of the window that makes the output at `at`.
template <class Visit>
void for_each_tap(const Window& window, const Dims& at, Visit visit) {
  for (std::int64_t i = 0; i < window.size[0]; ++i) {
    for (std::int64_t j = 0; j < window.size[1]; ++j) {
      visit(i, j, at[2] * window.stride[0] - window.pad_before[0] + i * window.dilation[0],
            at[3] * window.stride[1] - window.pad_before[1] + j * window.dilation[1]);
    }
  }
}

bool is_inside(const Dims& image, std::int64_t y, std::int64_t x) {
  return y >= 0 && y < image[2] && x >= 0 && x < image[3];
}

float dot(const float* a, const float* b, std::int64_t count) {
  float sum = 0;
  for (std::int64_t i = 0; i < count; ++i) sum += a[i] * b[i];
  return sum;
}

class Interpreter {
 public:
  Interpreter(const Plan& plan, const std::vector<std::vector<std::byte>>& constants,
              const Addresses& addresses)
      // All ones are NaN in each float type, so a read of what no step wrote shows in the result.
      : plan_(plan), arena_(plan.arena_bytes, std::byte{0xFF}) {
    for (std::size_t i = 0; i < plan.buffers.size(); ++i) {
      const Buffer& buffer = plan.buffers[i];
      const void* start = constants[i].data();
      if (buffer.place == Place::arena) start = arena_.data() + buffer.position;
      if (buffer.place == Place::input) start = addresses.inputs[buffer.position];
      if (buffer.place == Place::output) start = addresses.outputs[buffer.position];
      bases_.push_back(static_cast<std::byte*>(const_cast<void*>(start)));
    }
    for (const Step& step : plan.steps) {
      const Buffer& buffer = plan.buffers[step.output.buffer];
      if (buffer.padded) std::memset(bases_[step.output.buffer], 0, buffer.bytes);
    }
  }

  void run(const Step& step) {
    const Buffer& output = plan_.buffers[step.output.buffer];
    for (const Tensor& input : step.inputs) {
      const Buffer& buffer = plan_.buffers[input.buffer];
      const bool apart = buffer.position + buffer.bytes <= output.position ||
                         output.position + output.bytes <= buffer.position;
      require(apart || buffer.place != Place::arena || output.place != Place::arena, step,
              "no step works in place");
    }
    std::visit([&](const auto& work) { compute(step, work); }, step.work);
  }

 private:
  std::vector<float> read(const Tensor& tensor) const {
    std::vector<float> values;
    for_each_element({&tensor, 1}, [&](const Dims& indices) {
      values.push_back(load_float(bases_[tensor.buffer], tensor.dtype, indices[0]));
    });
    return values;
  }

  void write(const Tensor& tensor, const std::vector<float>& values) {
    auto next = values.begin();
    for_each_element({&tensor, 1}, [&](const Dims& indices) {
      store_float(bases_[tensor.buffer], tensor.dtype, indices[0], *next++);
    });
  }

  void compute(const Step& step, const Elementwise& work) {
    require(work.chain.size() <= max_chain, step, "chains are short");
    std::vector<const std::byte*> bases;
    for (const Tensor& input : step.inputs) {
      require(input.shape == step.output.shape, step, "inputs have the output's shape");
      bases.push_back(bases_[input.buffer]);
    }
    evaluate_chain(work.chain, step.inputs, bases, step.output, bases_[step.output.buffer]);
  }

  /// Checks what a library relies on, then writes the results. An empty `order` is row-major.
  void finish_product(const Step& step, const Dims& order, const std::vector<float>& results) {
    std::vector<Tensor> tensors = step.inputs;
    tensors.push_back(step.output);
    for (std::size_t i = 0; i < tensors.size(); ++i) {
      const Tensor& tensor = tensors[i];
      const Place place = plan_.buffers[tensor.buffer].place;
      require(place == Place::arena || place == Place::constant, step,
              "libraries touch no bound memory");
      require(tensor.offset == 0 && tensor.dtype == step.output.dtype, step,
              "tensors are aligned, and of one type");
      if (i == 2 && step.epilogue()->bias) {
        const std::int64_t channels = tensor.shape[order.empty() ? tensor.rank() - 1 : 1];
        require(plan_.buffers[tensor.buffer].bytes == channels * size_of(tensor.dtype), step,
                "a bias is dense");
      } else {
        require(tensor.is_dense(order.empty() ? row_major(tensor.rank()) : order), step,
                "tensors are dense");
      }
    }
    write(step.output, results);
    const Step epilogue = step.epilogue_step();
    compute(epilogue, std::get<Elementwise>(epilogue.work));
  }

  void compute(const Step& step, const Convolution& work) {
    const Window& window = work.window;
    require(window.pad_before == window.pad_after, step, "padding is even");
    const Dims& image = step.inputs[0].shape;
    const std::int64_t depth = step.inputs[1].shape[1];
    const std::int64_t per_group = step.output.shape[1] / (image[1] / depth);
    const std::vector<float> pixels = read(step.inputs[0].permuted(channels_last()));
    const std::vector<float> filters = read(step.inputs[1].permuted(channels_last()));
    std::vector<float> results;
    for_each_position(step.output.shape, [&](const Dims& at) {
      float& sum = results.emplace_back();
      for_each_tap(window, at, [&](auto i, auto j, auto y, auto x) {
        if (!is_inside(image, y, x)) return;
        sum += dot(
            &pixels[((at[0] * image[2] + y) * image[3] + x) * image[1] + at[1] / per_group * depth],
            &filters[((at[1] * window.size[0] + i) * window.size[1] + j) * depth], depth);
      });
    });
    finish_product(step, channels_last(), results);
  }

  void compute(const Step& step, const MatMul& work) {
    const std::vector<float> a = read(step.inputs[0]);
    const std::vector<float> b = read(step.inputs[1]);
    std::vector<float> results;
    for_each_position({work.batch, work.m, work.n}, [&](const Dims& at) {
      results.push_back(work.alpha * dot(&a.at((at[0] * work.m + at[1]) * work.k),
                                         &b.at((at[0] * work.n + at[2]) * work.k), work.k));
    });
    finish_product(step, {}, results);
  }

  void compute(const Step& step, const Pool& work) {
    const Dims& image = step.inputs[0].shape;
    const std::vector<float> pixels = read(step.inputs[0]);
    std::vector<float> results;
    for_each_position(step.output.shape, [&](const Dims& at) {
      float result = work.reduction == Reduction::max ? -INFINITY : 0;
      float count = 0;
      for_each_tap(work.window, at, [&](auto, auto, auto y, auto x) {
        if (is_inside(image, y, x)) {
          result = combine(work.reduction, result,
                           pixels[((at[0] * image[1] + at[1]) * image[2] + y) * image[3] + x]);
          ++count;
        } else if (work.counts_padding && y < image[2] + work.window.pad_after[0] &&
                   x < image[3] + work.window.pad_after[1]) {
          ++count;
        }
      });
      results.push_back(work.reduction == Reduction::mean ? result / std::max(count, 1.0F)
                                                          : result);
    });
    write(step.output, results);
  }

  void compute(const Step& step, const Reduce& work) {
    const Tensor& input = step.inputs[0];
    const Dims& shape = step.output.shape;
    std::vector<float> results(step.output.count(),
                               work.reduction == Reduction::max ? -INFINITY : 0);
    const Tensor spread =
        Tensor{-1, DType::float32, shape, dense_strides(shape, row_major(shape.size()))}
            .broadcast_to(input.shape);
    for_each_element(std::array{input, spread}, [&](const Dims& indices) {
      float& result = results[indices[1]];
      result = combine(work.reduction, result,
                       load_float(bases_[input.buffer], input.dtype, indices[0]));
    });
    const std::int64_t terms = std::max<std::int64_t>(input.count() / step.output.count(), 1);
    if (work.reduction == Reduction::mean) {
      for (float& result : results) result /= static_cast<float>(terms);
    }
    write(step.output, results);
  }

  const Plan& plan_;
  std::vector<std::byte> arena_;
  std::vector<std::byte*> bases_;
};

}  // namespace

void interpret(const Plan& plan, const std::vector<std::vector<std::byte>>& constants,
               const Addresses& addresses) {
  Interpreter interpreter(plan, constants, addresses);
  for (const Step& step : plan.steps) interpreter.run(step);
}

}  // namespace tensorbus::provider
