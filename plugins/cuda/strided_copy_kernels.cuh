#pragma once

#include <cstdint>

#include "memory/plugin_abi.h"

namespace tensorbus::cuda {

inline constexpr int block_threads = 256;
inline constexpr int words_per_thread = 4;
inline constexpr int tile_side = 32;

struct Axis {
  std::int64_t extent;
  std::int64_t to;  // The strides, in bytes.
  std::int64_t from;
};

/// Turns the number of an element, in row-major order, into its offset on each side.
template <class Count, class Offset, int Capacity>
struct Layout {
  using Number = Count;
  static constexpr int capacity = Capacity;
  struct Offsets {
    Offset to;
    Offset from;
  };

  void add(const Axis& axis) {
    extents[rank] = static_cast<Count>(axis.extent);
    strides[rank++] = {static_cast<Offset>(axis.to), static_cast<Offset>(axis.from)};
    count *= static_cast<Count>(axis.extent);
  }

  __device__ Offsets offsets_of(Count number) const {
    Offsets offsets{0, 0};
    for (int axis = rank - 1; axis >= 0; --axis) {
      const Count rest = axis > 0 ? number / extents[axis] : 0;
      const auto index = static_cast<Offset>(number - rest * extents[axis]);
      offsets.to += index * strides[axis].to;
      offsets.from += index * strides[axis].from;
      number = rest;
    }
    return offsets;
  }

  int rank = 0;
  Count count = 1;
  Count extents[Capacity];
  Offsets strides[Capacity];
};

// GPUs divide in 32 bits several times as fast as in 64, and few arguments make a quick launch.
using SmallLayout = Layout<std::uint32_t, std::int32_t, 6>;
using LargeLayout = Layout<std::uint64_t, std::int64_t, TENSORBUS_PLUGIN_MAX_RANK + 1>;

template <class Word>
__device__ Word load(const char* address) {
  return *reinterpret_cast<const Word*>(address);
}

template <class Word>
__device__ void store(char* address, Word value) {
  *reinterpret_cast<Word*>(address) = value;
}

/// Any layout. A thread loads several words before it stores one, to keep the memory bus busy.
template <class Word, class AnyLayout>
__global__ void copy_words(char* to, const char* from, const __grid_constant__ AnyLayout layout) {
  using Number = typename AnyLayout::Number;
  constexpr Number per_block = block_threads * words_per_thread;
  for (Number first = blockIdx.x * per_block + threadIdx.x; first < layout.count;
       first += gridDim.x * per_block) {
    Word words[words_per_thread]{};
    char* targets[words_per_thread]{};
#pragma unroll
    for (int i = 0; i < words_per_thread; ++i) {
      const Number number = first + i * block_threads;
      if (number >= layout.count) continue;
      const auto offsets = layout.offsets_of(number);
      words[i] = load<Word>(from + offsets.from);
      targets[i] = to + offsets.to;
    }
#pragma unroll
    for (int i = 0; i < words_per_thread; ++i) {
      if (targets[i]) store(targets[i], words[i]);
    }
  }
}

/// Between packed pixels and planes. Each element of `groups` is the pixels that fill one vector of
/// a plane; a thread rearranges them in its registers.
template <class Word, int Channels, bool ToPlanes>
__global__ void shuffle_channels(char* to, const char* from,
                                 const __grid_constant__ SmallLayout groups,
                                 std::int64_t plane_stride) {
  constexpr int pixels = sizeof(uint4) / sizeof(Word);
  const std::int64_t read_stride = ToPlanes ? std::int64_t{sizeof(uint4)} : plane_stride;
  const std::int64_t write_stride = ToPlanes ? plane_stride : std::int64_t{sizeof(uint4)};
  for (unsigned group = blockIdx.x * block_threads + threadIdx.x; group < groups.count;
       group += gridDim.x * block_threads) {
    const auto offsets = groups.offsets_of(group);
    union Vectors {
      uint4 whole[Channels];
      Word words[Channels * pixels];
    } in, out;
#pragma unroll
    for (int i = 0; i < Channels; ++i)
      in.whole[i] = load<uint4>(from + offsets.from + i * read_stride);
#pragma unroll
    for (int packed = 0; packed < Channels * pixels; ++packed) {
      const int planar = packed % Channels * pixels + packed / Channels;
      out.words[ToPlanes ? planar : packed] = in.words[ToPlanes ? packed : planar];
    }
#pragma unroll
    for (int i = 0; i < Channels; ++i) store(to + offsets.to + i * write_stride, out.whole[i]);
  }
}

/// The source is contiguous along `read`, and the destination along `written`. Tiles pass through
/// shared memory, so that a warp touches neighbouring words on both sides.
template <class Word>
__global__ void transpose_tiles(char* to, const char* from,
                                const __grid_constant__ SmallLayout outer, Axis read,
                                Axis written) {
  __shared__ Word tile[tile_side][tile_side + 1];  // The extra column spreads a row over the banks.
  const int lane = threadIdx.x % tile_side;
  const int first_line = threadIdx.x / tile_side;
  const auto across = static_cast<unsigned>((written.extent - 1) / tile_side + 1);
  const auto down = static_cast<unsigned>((read.extent - 1) / tile_side + 1);
  for (unsigned number = blockIdx.x; number < outer.count * down * across; number += gridDim.x) {
    const auto offsets = outer.offsets_of(number / across / down);
    const std::int64_t row = number / across % down * tile_side;
    const std::int64_t column = number % across * tile_side;
    for (int line = first_line; line < tile_side; line += block_threads / tile_side) {
      if (row + lane >= read.extent || column + line >= written.extent) continue;
      tile[line][lane] = load<Word>(from + offsets.from + (row + lane) * read.from +
                                    (column + line) * written.from);
    }
    __syncthreads();
    for (int line = first_line; line < tile_side; line += block_threads / tile_side) {
      if (row + line >= read.extent || column + lane >= written.extent) continue;
      store(to + offsets.to + (row + line) * read.to + (column + lane) * written.to,
            tile[lane][line]);
    }
    __syncthreads();
  }
}

}  // namespace tensorbus::cuda
