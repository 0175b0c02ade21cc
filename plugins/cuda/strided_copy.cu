#include "strided_copy.hpp"

#include <algorithm>
#include <climits>
#include <cstdint>
#include <cstdlib>
#include <stdexcept>

#include "strided_copy_kernels.cuh"

namespace tensorbus::cuda {
namespace {

/// A copy of words, each as wide as every address and stride allows. The last axis is the
/// destination's fastest.
struct WordCopy {
  explicit WordCopy(const TensorbusStridedCopy& copy)
      : to(static_cast<char*>(copy.destination)), from(static_cast<const char*>(copy.source)) {
    for (std::size_t axis = 0; axis < copy.rank; ++axis) {
      axes[rank++] = {copy.shape[axis], copy.destination_strides[axis], copy.source_strides[axis]};
    }
    const auto item = static_cast<std::int64_t>(copy.item_bytes);
    const std::int64_t bits = address_bits(-1, -1) | item | sizeof(uint4);
    word = bits & -bits;
    if (item > word || rank == 0) axes[rank++] = {item / word, word, word};
  }

  /// The addresses, and the strides of all axes but two, in one number for a test of alignment.
  std::int64_t address_bits(int skipped, int also_skipped) const {
    auto bits = reinterpret_cast<std::int64_t>(to) | reinterpret_cast<std::int64_t>(from);
    for (int axis = 0; axis < rank; ++axis) {
      if (axis != skipped && axis != also_skipped) bits |= axes[axis].to | axes[axis].from;
    }
    return bits;
  }

  /// Whether every index and offset fits in 31 bits, with room to step past the end.
  bool is_small() const {
    std::int64_t count = 1;
    std::int64_t reach = 0;
    for (int axis = 0; axis < rank; ++axis) {
      count *= axes[axis].extent;
      reach +=
          (axes[axis].extent - 1) * std::max(std::abs(axes[axis].to), std::abs(axes[axis].from));
    }
    return rank <= SmallLayout::capacity && count < INT_MAX / 2 && reach < INT_MAX;
  }

  template <class Layout>
  Layout layout_without(int skipped, int also_skipped) const {
    Layout layout{};
    for (int axis = 0; axis < rank; ++axis) {
      if (axis != skipped && axis != also_skipped) layout.add(axes[axis]);
    }
    return layout;
  }

  char* to;
  const char* from;
  std::int64_t word = 1;
  int rank = 0;
  Axis axes[TENSORBUS_PLUGIN_MAX_RANK + 1];
};

template <class... Parameters, class... Arguments>
void launch(void (*kernel)(Parameters...), std::int64_t blocks, CUstream stream,
            const Arguments&... arguments) {
  // Every kernel loops, so a grid that fills any GPU many times over is enough.
  const auto grid = static_cast<unsigned>(std::min<std::int64_t>(blocks, 1 << 16));
  kernel<<<grid, block_threads, 0, stream>>>(arguments...);
  if (const cudaError_t error = cudaGetLastError()) {
    throw std::runtime_error(cudaGetErrorString(error));
  }
}

std::int64_t pieces(std::int64_t count, std::int64_t length) { return (count - 1) / length + 1; }

template <class Word, bool ToPlanes>
void launch_shuffle(const WordCopy& copy, int channel_axis, int pixel_axis, CUstream stream) {
  constexpr std::int64_t group = sizeof(uint4) / sizeof(Word);
  const Axis channels = copy.axes[channel_axis];
  const Axis pixels = copy.axes[pixel_axis];
  auto groups = copy.layout_without<SmallLayout>(channel_axis, pixel_axis);
  groups.add({pixels.extent / group, pixels.to * group, pixels.from * group});
  const auto kernel = channels.extent == 2   ? shuffle_channels<Word, 2, ToPlanes>
                      : channels.extent == 3 ? shuffle_channels<Word, 3, ToPlanes>
                                             : shuffle_channels<Word, 4, ToPlanes>;
  launch(kernel, pieces(groups.count, block_threads), stream, copy.to, copy.from, groups,
         ToPlanes ? channels.to : channels.from);
}

/// HWC to CHW and back, where both sides can be moved in aligned vectors.
template <class Word>
bool try_shuffle(const WordCopy& copy, int source_axis, CUstream stream) {
  const int last = copy.rank - 1;
  const auto fits = [&](const Axis& channels, const Axis& pixels, std::int64_t pixel_stride,
                        std::int64_t plane_stride) {
    const std::int64_t bits =
        copy.address_bits(source_axis, last) | plane_stride | pixels.extent * copy.word;
    return channels.extent >= 2 && channels.extent <= 4 &&
           pixel_stride == channels.extent * copy.word && bits % sizeof(uint4) == 0;
  };
  const Axis& read = copy.axes[source_axis];
  const Axis& written = copy.axes[last];
  if (fits(read, written, written.from, read.to)) {
    launch_shuffle<Word, true>(copy, source_axis, last, stream);
    return true;
  }
  if (fits(written, read, read.to, written.from)) {
    launch_shuffle<Word, false>(copy, last, source_axis, stream);
    return true;
  }
  return false;
}

template <class Word>
bool try_transpose(const WordCopy& copy, int source_axis, CUstream stream) {
  const Axis& read = copy.axes[source_axis];
  const Axis& written = copy.axes[copy.rank - 1];
  if (std::min(read.extent, written.extent) < tile_side / 2) return false;
  const auto outer = copy.layout_without<SmallLayout>(source_axis, copy.rank - 1);
  const std::int64_t tiles = pieces(read.extent, tile_side) * pieces(written.extent, tile_side);
  launch(transpose_tiles<Word>, outer.count * tiles, stream, copy.to, copy.from, outer, read,
         written);
  return true;
}

template <class Word, class Layout>
void launch_words(const WordCopy& copy, CUstream stream) {
  const auto layout = copy.layout_without<Layout>(-1, -1);
  launch(copy_words<Word, Layout>, pieces(layout.count, block_threads * words_per_thread), stream,
         copy.to, copy.from, layout);
}

template <class Word>
void launch_best(const WordCopy& copy, CUstream stream) {
  if (!copy.is_small()) return launch_words<Word, LargeLayout>(copy, stream);
  // Where each side is contiguous along another axis, a plain loop would scatter one of them.
  const int last = copy.rank - 1;
  for (int axis = 0; axis < last && copy.axes[last].to == copy.word; ++axis) {
    if (copy.axes[axis].from != copy.word || copy.axes[last].from == copy.word) continue;
    if constexpr (sizeof(Word) <= 4) {
      if (try_shuffle<Word>(copy, axis, stream)) return;
    }
    if (try_transpose<Word>(copy, axis, stream)) return;
  }
  launch_words<Word, SmallLayout>(copy, stream);
}

}  // namespace

void launch_strided_copy(const TensorbusStridedCopy& copy, CUstream stream) {
  const WordCopy words(copy);
  switch (words.word) {
    case 1:
      return launch_best<std::uint8_t>(words, stream);
    case 2:
      return launch_best<std::uint16_t>(words, stream);
    case 4:
      return launch_best<std::uint32_t>(words, stream);
    case 8:
      return launch_best<std::uint64_t>(words, stream);
    default:
      return launch_best<uint4>(words, stream);
  }
}

}  // namespace tensorbus::cuda
