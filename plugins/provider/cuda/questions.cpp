#include "cuda/questions.hpp"

#include <algorithm>
#include <cmath>

#include "cuda/routine.hpp"
#include "kernels/product.hpp"

namespace tensorbus::provider::cuda {
namespace {

std::int64_t half_octaves(std::int64_t size) { return std::lround(2 * std::log2(size)); }

std::string terms_of(const Problem& problem, const Options& options) {
  Dims numbers{static_cast<std::int64_t>(problem.step.work.index()), options.use_tf32,
               options.time_kernels, options.prefer_libraries,
               options.dependent_launch.value_or(true)};
  for (std::size_t slot = 0; slot <= problem.output_slot(); ++slot) {
    numbers.insert(numbers.end(), {static_cast<int>(problem.tensor(slot).dtype),
                                   static_cast<int>(problem.places[slot]),
                                   static_cast<int>(alignment_of(problem.tensor(slot)))});
  }
  return to_string(numbers);
}

/// A library's kernels cannot be pointed at each run's memory.
bool is_fixed(const Problem& problem) {
  return std::ranges::none_of(
      problem.places, [](Place place) { return place == Place::input || place == Place::output; });
}

/// With a few rows, our own kernel reads the weights as fast as any.
bool suits_libraries(const Product& product) {
  return is_fixed(product.problem) && product.has_plain_columns() && product.has_one_type() &&
         (product.rows > most_few_rows || !product.is_pointwise());
}

}  // namespace

std::string question_of(const Problem& problem, const Kernel& plain, const Options& options) {
  // The source has every size and stride but the outermost, which the launch has.
  return terms_of(problem, options) + to_string(Dims{plain.extent, plain.grid[0], plain.grid[1]}) +
         plain.source();
}

std::string similar_question_of(const Problem& problem, const Options& options) {
  const Step& step = problem.step;
  Dims numbers;
  if (step.addends() == nullptr) {
    const Dims& shape = step.output.shape;
    numbers = {half_octaves(step.output.count()), half_octaves(step.inputs[1].shape[2]), shape[3]};
  } else if (const Product product(problem); product.convolution == nullptr) {
    // Attention that is not fused has the sequence's length in its columns and depth too.
    const auto size = [&](std::int64_t exact) {
      return problem.is_constant(1) ? exact : -half_octaves(exact);
    };
    numbers = {product.batch, half_octaves(product.rows), size(product.columns),
               size(product.depth)};
  } else {
    const Window& window = product.convolution->window;
    numbers = {product.batch,      half_octaves(product.rows),
               product.columns,    product.channels,
               window.size[0],     window.size[1],
               window.stride[0],   window.stride[1],
               window.dilation[0], window.dilation[1]};
  }
  return terms_of(problem, options) + to_string(numbers) + to_string(step.epilogue);
}

std::string carried_over(const std::string& answer, const Kernel& plain,
                         const std::vector<Kernel>& candidates) {
  const bool is_gone = !answer.empty() && answer != plain.name && !answer.starts_with("cuDNN") &&
                       !answer.starts_with("cuBLASLt") &&
                       std::ranges::count(candidates, answer, &Kernel::name) == 0;
  return is_gone && !candidates.empty() ? candidates.front().name : answer;
}

bool may_use_cudnn(const Problem& problem) {
  const Step& step = problem.step;
  if (const auto* attention = std::get_if<Attention>(&step.work)) {
    // It compiles its attention in every process, which pays only for long sequences.
    constexpr std::int64_t fewest_keys = 512;
    return is_fixed(problem) && !attention->masked && step.output.dtype != DType::float32 &&
           step.inputs[1].shape[2] >= fewest_keys;
  }
  return std::holds_alternative<Convolution>(step.work) && suits_libraries(Product(problem));
}

bool may_use_cublas(const Problem& problem) {
  if (problem.step.addends() == nullptr) return false;
  const Product product(problem);
  return suits_libraries(product) && product.is_pointwise() &&
         (product.convolution == nullptr || product.batch == 1);
}

}  // namespace tensorbus::provider::cuda
