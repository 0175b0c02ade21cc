// Sets up the kernels of device/attention.cuh.
#include <algorithm>
#include <cmath>
#include <set>
#include <utility>

#include "kernels/device/arguments.cuh"
#include "kernels/families.hpp"
#include "kernels/writer.hpp"

namespace tensorbus::provider {
namespace {

using std::to_string;

struct Sizes {
  explicit Sizes(const Step& step)
      : heads(step.output.shape[0] * step.output.shape[1]),
        queries(step.output.shape[2]),
        keys(step.inputs[1].shape[2]),
        depth(step.output.shape[3]) {}

  std::int64_t heads, queries, keys, depth;
};

Writer describe(const Problem& problem, int width) {
  const auto& [scale, masked, zeroes_hidden_rows] = std::get<Attention>(problem.step.work);
  const Sizes sizes(problem.step);
  const Index head{"head", {0, 1}};
  const Index token{"token", {2}};
  Writer writer(problem);
  writer.type("T", problem.step.output.dtype);
  writer.constants({{"queries", sizes.queries}, {"keys", sizes.keys}, {"depth", sizes.depth}});
  writer.flags({{"masked", masked}, {"zeroes_hidden_rows", zeroes_hidden_rows}});
  writer.function("float scale()", literal_of(DType::float32, scale));
  writer.locator("query_at", 0, {{head, token}});
  writer.locator("key_at", 1, {{head, token}});
  writer.locator("value_at", 2, {{head, token}});
  if (masked) writer.reader("mask", 3, {{head, token, {"key", {3}}}});
  writer.epilogue({}, {{head, token, {"column", {3}}}, width});
  return writer;
}

}  // namespace

Kernel plain_attention_kernel(const Problem& problem) {
  const Sizes sizes(problem.step);
  return {.name = "plain",
          .header = "attention.cuh",
          .function = "plain_attention",
          .members = describe(problem, 1).text(),
          .grid = {static_cast<unsigned>(divide_up(sizes.heads * sizes.queries, 4)), 1, 1},
          .threads = 128,
          .extent = static_cast<unsigned>(sizes.heads)};
}

std::vector<Kernel> attention_kernels(const Problem& problem, const Target& target) {
  const DType dtype = problem.step.output.dtype;
  if (dtype == DType::float32 || !has_tensor_cores(target, dtype)) return {};
  const Sizes sizes(problem.step);
  const std::int64_t depth = divide_up(sizes.depth, 16) * 16;

  std::vector<Kernel> kernels;
  using Warps = std::pair<std::int64_t, std::int64_t>;
  std::set<Warps> shapes;
  const std::int64_t all_warps = divide_up(sizes.queries, 16);
  for (const auto& [most, key_warps] : {Warps{4, 1}, {8, 1}, {4, 2}, {2, 2}, {2, 4}, {1, 4}}) {
    // As many blocks, but of even size.
    const std::int64_t query_warps = divide_up(all_warps, divide_up(all_warps, most));
    if (key_warps > divide_up(sizes.keys, 16) || !shapes.emplace(query_warps, key_warps).second)
      continue;
    const std::int64_t queries = 16 * query_warps;
    const auto turns_with = [&](std::int64_t each) {
      return divide_up(sizes.keys, each * key_warps);
    };
    const auto bytes_with = [&](std::int64_t each) {
      const std::int64_t tokens = queries + 2 * each * key_warps * (turns_with(each) > 1 ? 2 : 1);
      return static_cast<std::size_t>(
          std::max(tokens * line_pitch(2 * depth), key_warps * queries * (depth + 8) * 4));
    };
    // As few turns as the registers allow, and then as few keys past the end as those allow.
    std::int64_t warp_keys = depth <= 64 ? 64 : 32;
    while (warp_keys > 16 && (turns_with(warp_keys - 16) == turns_with(warp_keys) ||
                              bytes_with(warp_keys) > target.shared_bytes)) {
      warp_keys -= 16;
    }
    if (bytes_with(warp_keys) > target.shared_bytes) continue;
    Writer writer = describe(problem, 8);
    writer.constants(
        {{"query_warps", query_warps}, {"key_warps", key_warps}, {"warp_keys", warp_keys}});
    kernels.push_back(
        {.name = "attention, " + to_string(query_warps) + "x" + to_string(key_warps) + " warps",
         .header = "attention.cuh",
         .function = "attention",
         .members = writer.text(),
         .grid = {static_cast<unsigned>(sizes.heads * divide_up(sizes.queries, queries)), 1, 1},
         .threads = static_cast<unsigned>(32 * query_warps * key_warps),
         .shared_bytes = bytes_with(warp_keys)});
  }
  // The fewer warps share a query, the less is loaded twice; but the GPU wants enough of them.
  std::ranges::stable_sort(kernels, {}, [&](const Kernel& kernel) {
    return std::fabs(std::log(1.0 * kernel.grid[0] * kernel.threads / (target.processors * 192)));
  });
  return kernels;
}

}  // namespace tensorbus::provider
