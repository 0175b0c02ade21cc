// The writers of each family of kernels, for kernel.cpp to choose from.
#pragma once

#include <bit>

#include "kernels/kernel.hpp"

namespace tensorbus::provider {

Kernel elementwise_kernel(const Problem& problem, const Target& target);
Kernel pool_kernel(const Problem& problem, const Target& target);
Kernel reduce_kernel(const Problem& problem, const Target& target);
Kernel normalize_kernel(const Problem& problem, const Target& target);
Kernel plain_product_kernel(const Problem& problem);
Kernel plain_attention_kernel(const Problem& problem);

std::vector<Kernel> few_rows_kernels(const Problem& problem, const Target& target);
std::vector<Kernel> depthwise_kernels(const Problem& problem, const Target& target);
std::vector<Kernel> tile_kernels(const Problem& problem, const Target& target);
std::vector<Kernel> attention_kernels(const Problem& problem, const Target& target);

inline bool has_tensor_cores(const Target& target, DType dtype) {
  if (dtype == DType::float16) return true;
  return target.capability >= 80 && (dtype == DType::bfloat16 || target.use_tf32);
}

constexpr std::int64_t divide_up(std::int64_t total, std::int64_t each) {
  return (total + each - 1) / each;
}

constexpr std::int64_t ceil_power(std::int64_t value) {
  return static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(value)));
}

/// Of a grid's second and third dimensions.
constexpr std::int64_t most_blocks_deep = 65535;

}  // namespace tensorbus::provider
