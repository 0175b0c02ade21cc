#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include "cuda/kernels.hpp"

namespace tensorbus::provider::cuda {
namespace {

__device__ float load(const void* base, DType dtype, int index) {
  switch (dtype) {
    case DType::float16:
      return __half2float(static_cast<const __half*>(base)[index]);
    case DType::bfloat16:
      return __bfloat162float(static_cast<const __nv_bfloat16*>(base)[index]);
    case DType::uint8:
      return static_cast<const std::uint8_t*>(base)[index];
    default:
      return static_cast<const float*>(base)[index];
  }
}

__device__ void store(void* base, DType dtype, int index, float value) {
  switch (dtype) {
    case DType::float16:
      static_cast<__half*>(base)[index] = __float2half_rn(value);
      break;
    case DType::bfloat16:
      static_cast<__nv_bfloat16*>(base)[index] = __float2bfloat16_rn(value);
      break;
    case DType::uint8:
      static_cast<std::uint8_t*>(base)[index] = static_cast<std::uint8_t>(value);
      break;
    default:
      static_cast<float*>(base)[index] = value;
  }
}

struct RoundTo {
  __host__ __device__ float operator()(float x, DType dtype) const {
    return dtype == DType::float16 ? __half2float(__float2half_rn(x))
                                   : __bfloat162float(__float2bfloat16_rn(x));
  }
};

/// The coordinates of one element. `Rank` is fixed so that they stay in registers.
template <int Rank>
struct Position {
  int along[Rank];

  __device__ Position(const Extents& extents, std::uint32_t index) {
#pragma unroll
    for (int axis = 0; axis < Rank - 1; ++axis) {
      along[axis] = index % extents.sizes[axis];
      index /= extents.sizes[axis];
    }
    along[Rank - 1] = index;
  }

  __device__ int in(const Operand& operand) const {
    int offset = 0;
#pragma unroll
    for (int axis = 0; axis < Rank; ++axis) offset += along[axis] * operand.strides[axis];
    return offset;
  }
};

__device__ int offset_of(const Extents& extents, const Operand& operand, std::uint32_t index) {
  int offset = 0;
  for (int axis = 0; axis < extents.rank - 1; ++axis) {
    offset += static_cast<int>(index % extents.sizes[axis]) * operand.strides[axis];
    index /= extents.sizes[axis];
  }
  return offset + static_cast<int>(index) * operand.strides[extents.rank - 1];
}

__device__ float start_of(Reduction reduction) {
  return reduction == Reduction::max ? -INFINITY : 0;
}

__device__ float combine(Reduction reduction, float a, float b) {
  return reduction == Reduction::max ? apply(Link{Op::max}, a, b, RoundTo{}) : a + b;
}

template <int Rank>
__global__ void elementwise(const __grid_constant__ Pointers pointers,
                            const __grid_constant__ ElementwiseArguments arguments) {
  const std::uint32_t index = blockIdx.x * block_size + threadIdx.x;
  if (index >= arguments.extents.count) return;
  const Position<Rank> position(arguments.extents, index);
  int taken = 0;
  const auto next = [&] {
    const Operand& operand = arguments.operands[taken];
    return load(pointers.at[taken++], operand.dtype, position.in(operand));
  };
  float value = next();
  for (int i = 0; i < arguments.links; ++i) {
    const Link link = arguments.chain[i];
    value = apply(link, value, link.has_operand() ? next() : 0, RoundTo{});
  }
  const Operand& output = arguments.operands[taken];
  store(pointers.at[taken], output.dtype, position.in(output), value);
}

__global__ void pool(const __grid_constant__ Pointers pointers,
                     const __grid_constant__ PoolArguments arguments) {
  const std::uint32_t index = blockIdx.x * block_size + threadIdx.x;
  if (index >= arguments.extents.count) return;
  const Position<4> position(arguments.extents, index);
  const PoolArguments::Axis& rows = arguments.axes[0];
  const PoolArguments::Axis& columns = arguments.axes[1];
  int top = -rows.pad_before;
  int left = -columns.pad_before;
#pragma unroll
  for (int axis = 0; axis < 4; ++axis) {
    if (axis == rows.position) top += position.along[axis] * rows.stride;
    if (axis == columns.position) left += position.along[axis] * columns.stride;
  }
  const int image = position.in(arguments.input);
  float result = start_of(arguments.reduction);
  int counted = 0;
  for (int i = 0, y = top; i < rows.size; ++i, y += rows.dilation) {
#pragma unroll 3
    for (int j = 0; j < columns.size; ++j) {
      const int x = left + j * columns.dilation;
      const bool inside = y >= 0 && y < rows.input_size && x >= 0 && x < columns.input_size;
      const bool in_padding =
          y < rows.input_size + rows.pad_after && x < columns.input_size + columns.pad_after;
      counted += arguments.counts_padding ? in_padding : inside;
      if (!inside) continue;
      const int offset = image + y * rows.input_stride + x * columns.input_stride;
      result =
          combine(arguments.reduction, result, load(pointers.at[0], arguments.input.dtype, offset));
    }
  }
  if (arguments.reduction == Reduction::mean) result /= max(counted, 1);
  store(pointers.at[1], arguments.output.dtype, position.in(arguments.output), result);
}

__global__ void reduce(const __grid_constant__ Pointers pointers,
                       const __grid_constant__ ReduceArguments arguments) {
  __shared__ float partial[block_size];
  const std::uint32_t lanes = arguments.lanes;
  const std::uint32_t outputs = block_size / lanes;
  const bool adjacent = arguments.lanes_are_adjacent;
  const std::uint32_t lane = adjacent ? threadIdx.x % lanes : threadIdx.x / outputs;
  const std::uint32_t index =
      blockIdx.x * outputs + (adjacent ? threadIdx.x / lanes : threadIdx.x % outputs);
  const bool live = index < arguments.kept.count;

  float result = start_of(arguments.reduction);
  if (live) {
    const int start = offset_of(arguments.kept, arguments.input, index);
    for (std::uint32_t i = lane; i < arguments.reduced.count; i += lanes) {
      const int offset = start + offset_of(arguments.reduced, arguments.reduced_input, i);
      result =
          combine(arguments.reduction, result, load(pointers.at[0], arguments.input.dtype, offset));
    }
  }
  for (std::uint32_t half = lanes / 2; half > 0; half /= 2) {
    if (lane >= half && lane < 2 * half) partial[threadIdx.x] = result;
    __syncthreads();
    if (lane < half)
      result = combine(arguments.reduction, result,
                       partial[threadIdx.x + half * (adjacent ? 1 : outputs)]);
  }
  if (!live || lane != 0) return;
  if (arguments.reduction == Reduction::mean) result /= max(arguments.reduced.count, 1U);
  store(pointers.at[1], arguments.output.dtype, offset_of(arguments.kept, arguments.output, index),
        result);
}

}  // namespace

const void* elementwise_kernel(int rank) {
  if (rank == 1) return reinterpret_cast<const void*>(&elementwise<1>);
  if (rank == 2) return reinterpret_cast<const void*>(&elementwise<2>);
  if (rank <= 4) return reinterpret_cast<const void*>(&elementwise<4>);
  return reinterpret_cast<const void*>(&elementwise<max_rank>);
}

const void* pool_kernel() { return reinterpret_cast<const void*>(&pool); }
const void* reduce_kernel() { return reinterpret_cast<const void*>(&reduce); }

}  // namespace tensorbus::provider::cuda
