// Our own kernels. They take any strides, types and element-aligned addresses.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>

#include "planner/plan.hpp"

namespace tensorbus::provider::cuda {

constexpr int block_size = 256;
constexpr int max_operands = max_chain + 2;

/// Every kernel's first argument: its step's inputs, then its output. It is all that changes
/// between replays.
struct Pointers {
  void* at[max_operands];
};

/// Axes are listed from the innermost outwards, here and below.
struct Operand {
  DType dtype;
  std::int32_t strides[max_rank];
};

struct Extents {
  int rank;
  std::uint32_t count;
  std::uint32_t sizes[max_rank];
};

struct ElementwiseArguments {
  Extents extents;
  int links;
  Link chain[max_chain];
  Operand operands[max_operands];
};

struct PoolArguments {
  Extents extents;  // of the output, in the order of its memory
  Operand input, output;
  Reduction reduction;
  bool counts_padding;
  struct Axis {
    int position;  // among the extents
    int input_size, input_stride, size, stride, dilation, pad_before, pad_after;
  } axes[2];
};

struct ReduceArguments {
  Extents kept, reduced;
  Operand input, output;  // along the kept axes
  Operand reduced_input;
  Reduction reduction;
  std::uint32_t lanes;      // threads that share one output; a power of two
  bool lanes_are_adjacent;  // whichever way makes a warp read adjacent elements
};

const void* elementwise_kernel(int rank);
const void* pool_kernel();
const void* reduce_kernel();

}  // namespace tensorbus::provider::cuda
