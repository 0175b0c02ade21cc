#include "kernels/kernel.hpp"

#include <algorithm>
#include <utility>

#include "kernels/families.hpp"
#include "kernels/product.hpp"
#include "tensor/text.hpp"

namespace tensorbus::provider {
namespace {

Kernel trial_kernel(const char* function, DType dtype, std::size_t count, std::int64_t blocks) {
  return {.name = function,
          .header = "trial.cuh",
          .function = function,
          .members = detail::concat("  using T = ", type_name(dtype), ";\n"),
          .grid = {static_cast<unsigned>(blocks), 1, 1},
          .threads = 256,
          .extent = static_cast<unsigned>(count)};
}

}  // namespace

Problem::Problem(const Plan& plan, Step any_step) : step(std::move(any_step)) {
  for (std::size_t slot = 0; slot <= output_slot(); ++slot)
    places.push_back(plan.buffers[tensor(slot).buffer].place);
}

const Tensor& Problem::tensor(std::size_t slot) const {
  return slot == output_slot() ? step.output : step.inputs[slot];
}

bool Problem::is_bound(std::size_t slot) const {
  return places[slot] == Place::input || places[slot] == Place::output;
}

std::string Kernel::source() const {
  const std::string count = std::to_string(threads);
  const std::string clusters =
      in_clusters ? " __cluster_dims__(1, " + std::to_string(grid[1]) + ", 1)" : "";
  return "#include <" + header + ">\nnamespace tensorbus::provider {\nnamespace {\nstruct P {\n" +
         "  static constexpr int threads = " + count + ";\n" + members + "};\n}\n" +
         "extern \"C\" __global__ void __launch_bounds__(" + count + ")" + clusters + "\n" +
         entry() + "(const __grid_constant__ Arguments a) { " + function + "<P>(a); }\n}\n";
}

bool has_candidates(const Step& step) {
  return step.addends() != nullptr || std::holds_alternative<Attention>(step.work);
}

Kernel plain_kernel(const Problem& problem, const Target& target) {
  const auto& work = problem.step.work;
  if (std::holds_alternative<Elementwise>(work)) return elementwise_kernel(problem, target);
  if (std::holds_alternative<Pool>(work)) return pool_kernel(problem, target);
  if (std::holds_alternative<Reduce>(work)) return reduce_kernel(problem, target);
  if (std::holds_alternative<Normalize>(work)) return normalize_kernel(problem, target);
  if (std::holds_alternative<Attention>(work)) return plain_attention_kernel(problem);
  return plain_product_kernel(problem);
}

std::vector<Kernel> candidate_kernels(const Problem& problem, const Target& target) {
  if (!has_candidates(problem.step)) return {};
  if (problem.step.addends() == nullptr) return attention_kernels(problem, target);
  std::vector<Kernel> kernels;
  for (const auto family : {depthwise_kernels, few_rows_kernels, tile_kernels})
    std::ranges::move(family(problem, target), std::back_inserter(kernels));
  return kernels;
}

Kernel epilogue_kernel(const Problem& problem, const Target& target) {
  Problem rest = problem;
  rest.step.work = Elementwise{};
  rest.step.epilogue = whole_epilogue(problem.step, false);
  rest.step.epilogue[0] = {.op = Op::input,
                           .type = problem.step.output.dtype,
                           .integer = static_cast<std::int64_t>(problem.output_slot())};
  return elementwise_kernel(rest, target);
}

Kernel noise_kernel(DType dtype, std::size_t count) {
  return trial_kernel("fill_with_noise", dtype, count,
                      divide_up(static_cast<std::int64_t>(count), 256));
}

Kernel comparing_kernel(DType dtype, std::size_t count) {
  return trial_kernel(
      "compare", dtype, count,
      std::min<std::int64_t>(divide_up(static_cast<std::int64_t>(count), 1024), 512));
}

}  // namespace tensorbus::provider
