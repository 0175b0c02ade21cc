// Threads that share a loop over a row, and then combine what they found. Each gets the answer.
#pragma once

#include "vision/elements.hpp"

namespace tensorbus::cuda {

struct Warp {
  __device__ static int first() { return static_cast<int>(threadIdx.x % 32); }
  __device__ static int step() { return 32; }

  template <class T, class Combine>
  __device__ static T combine(T value, Combine both) {
    for (int lanes = 16; lanes > 0; lanes /= 2) {
      value = both(value, __shfl_xor_sync(0xFFFFFFFFU, value, lanes));
    }
    return value;
  }
};

/// Of whole warps. `combine` needs `T{}` to change nothing.
struct Block {
  __device__ static int first() { return static_cast<int>(threadIdx.x); }
  __device__ static int step() { return static_cast<int>(blockDim.x); }

  template <class T, class Combine>
  __device__ static T combine(T value, Combine both) {
    __shared__ T of_warp[32];
    value = Warp::combine(value, both);
    __syncthreads();  // The last call's values may still be being read.
    if (Warp::first() == 0) of_warp[first() / 32] = value;
    __syncthreads();
    return Warp::combine(Warp::first() < step() / 32 ? of_warp[Warp::first()] : T{}, both);
  }
};

}  // namespace tensorbus::cuda
