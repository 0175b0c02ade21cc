#include "strided_copy.hpp"

#include <algorithm>
#include <cstdint>
#include <stdexcept>

namespace tensorbus::cuda {
namespace {

struct Layout {
  int rank;
  std::int64_t shape[TENSORBUS_PLUGIN_MAX_RANK];
  std::int64_t to_strides[TENSORBUS_PLUGIN_MAX_RANK];
  std::int64_t from_strides[TENSORBUS_PLUGIN_MAX_RANK];
};

__global__ void copy_items(char* to, const char* from, std::int64_t count, int item_bytes,
                           const __grid_constant__ Layout layout) {
  const std::int64_t step = std::int64_t{gridDim.x} * blockDim.x;
  for (std::int64_t i = std::int64_t{blockIdx.x} * blockDim.x + threadIdx.x; i < count; i += step) {
    std::int64_t rest = i;
    std::int64_t to_offset = 0;
    std::int64_t from_offset = 0;
    for (int axis = layout.rank - 1; axis >= 0; --axis) {
      const std::int64_t index = rest % layout.shape[axis];
      rest /= layout.shape[axis];
      to_offset += index * layout.to_strides[axis];
      from_offset += index * layout.from_strides[axis];
    }
    for (int byte = 0; byte < item_bytes; ++byte) to[to_offset + byte] = from[from_offset + byte];
  }
}

}  // namespace

void launch_strided_copy(const TensorbusStridedCopy& copy, CUstream stream) {
  Layout layout{static_cast<int>(copy.rank)};
  std::int64_t count = 1;
  for (std::size_t axis = 0; axis < copy.rank; ++axis) {
    layout.shape[axis] = copy.shape[axis];
    layout.to_strides[axis] = copy.destination_strides[axis];
    layout.from_strides[axis] = copy.source_strides[axis];
    count *= copy.shape[axis];
  }
  constexpr int threads = 256;
  const auto blocks =
      static_cast<unsigned>(std::min<std::int64_t>((count - 1) / threads + 1, 65535));
  copy_items<<<blocks, threads, 0, stream>>>(static_cast<char*>(copy.destination),
                                             static_cast<const char*>(copy.source), count,
                                             static_cast<int>(copy.item_bytes), layout);
  if (const cudaError_t error = cudaGetLastError())
    throw std::runtime_error(cudaGetErrorString(error));
}

}  // namespace tensorbus::cuda
