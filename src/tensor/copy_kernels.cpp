#include "tensor/copy_kernels.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <utility>

namespace tensorbus::detail {
namespace {

using Copy = void (*)(const CopyTile&);

/// What a kernel moves in one call: enough to hide the call, and little enough to share out.
constexpr std::int64_t tile_bytes = 32 << 10;

/// `Bytes` is the size of a run, or 0 if that is known only at run time.
template <int Bytes>
void copy_runs(const CopyTile& tile) {
  // In locals, since the compiler must assume that the bytes written could be the tile's.
  const auto [to, from, run_bytes, rows, columns] = tile;
  for (std::int64_t row = 0; row < rows.extent; ++row) {
    std::byte* out = to + row * rows.to;
    const std::byte* in = from + row * rows.from;
#pragma GCC unroll 4
    for (std::int64_t column = 0; column < columns.extent; ++column) {
      std::memcpy(out + column * columns.to, in + column * columns.from, Bytes ? Bytes : run_bytes);
    }
  }
}

Copy runs_kernel(std::int64_t run_bytes) {
  switch (run_bytes) {
    case 1:
      return copy_runs<1>;
    case 2:
      return copy_runs<2>;
    case 3:
      return copy_runs<3>;
    case 4:
      return copy_runs<4>;
    case 6:
      return copy_runs<6>;
    case 8:
      return copy_runs<8>;
    case 12:
      return copy_runs<12>;
    case 16:
      return copy_runs<16>;
    default:
      return copy_runs<0>;
  }
}

// The kernels below have their strides fixed, so that compilers make vector loads and shuffles of
// them. For that x86 needs instructions beyond its baseline.
#if defined(__x86_64__)
#define TENSORBUS_VECTORISED [[gnu::target("avx2")]]
bool has_vector_shuffles() { return __builtin_cpu_supports("avx2"); }
#else
#define TENSORBUS_VECTORISED
bool has_vector_shuffles() { return true; }
#endif
#if defined(__clang__)
#define TENSORBUS_NO_OVERLAP _Pragma("clang loop vectorize(assume_safety)")
#else
#define TENSORBUS_NO_OVERLAP _Pragma("GCC ivdep")
#endif

template <class Word>
[[gnu::always_inline]] inline void move_word(std::byte* to, const std::byte* from) {
  Word value;
  std::memcpy(&value, from, sizeof value);
  std::memcpy(to, &value, sizeof value);
}

/// Fills contiguous rows from every `Step`th word: 0 repeats one, and -1 mirrors.
template <class Word, int Step>
TENSORBUS_VECTORISED void gather_rows(const CopyTile& tile) {
  constexpr std::int64_t word = sizeof(Word);
  const auto [to, from, run_bytes, rows, columns] = tile;
  for (std::int64_t row = 0; row < rows.extent; ++row) {
    std::byte* __restrict out = to + row * rows.to;
    const std::byte* __restrict in = from + row * rows.from;
    for (std::int64_t column = 0; column < columns.extent; ++column) {
      move_word<Word>(out + column * word, in + column * Step * word);
    }
  }
}

template <class Word>
Copy gather_kernel_for(std::int64_t from_stride) {
  constexpr std::int64_t word = sizeof(Word);
  return from_stride == 0          ? gather_rows<Word, 0>
         : from_stride == -word    ? gather_rows<Word, -1>
         : from_stride == 2 * word ? gather_rows<Word, 2>
                                   : nullptr;
}

Copy find_gather(const CopyTile& tile) {
  if (!has_vector_shuffles() || tile.columns.to != tile.run_bytes) return nullptr;
  return tile.run_bytes == 1   ? gather_kernel_for<std::uint8_t>(tile.columns.from)
         : tile.run_bytes == 2 ? gather_kernel_for<std::uint16_t>(tile.columns.from)
         : tile.run_bytes == 4 ? gather_kernel_for<std::uint32_t>(tile.columns.from)
                               : nullptr;
}

/// Ways to move the channels of pixels. A tile's rows are the channels, and its columns the pixels.
enum class Shuffle : std::uint8_t { to_planes, from_planes, reverse };

template <Shuffle Kind, class Word, int Channels>
TENSORBUS_VECTORISED void shuffle_kernel(const CopyTile& tile) {
  constexpr std::int64_t word = sizeof(Word);
  const auto [to, from, run_bytes, channels, pixels] = tile;
  TENSORBUS_NO_OVERLAP
  for (std::int64_t pixel = 0; pixel < pixels.extent; ++pixel) {
    for (int channel = 0; channel < Channels; ++channel) {
      const std::int64_t packed = (pixel * Channels + channel) * word;
      const std::int64_t out =
          Kind == Shuffle::to_planes ? channel * channels.to + pixel * word : packed;
      const std::int64_t in = Kind == Shuffle::from_planes ? channel * channels.from + pixel * word
                              : Kind == Shuffle::reverse   ? (pixel * Channels - channel) * word
                                                           : packed;
      move_word<Word>(to + out, from + in);
    }
  }
}

template <Shuffle Kind, class Word>
Copy shuffle_kernel_for(std::int64_t channels) {
  return channels == 2   ? shuffle_kernel<Kind, Word, 2>
         : channels == 3 ? shuffle_kernel<Kind, Word, 3>
         : channels == 4 ? shuffle_kernel<Kind, Word, 4>
                         : nullptr;
}

template <Shuffle Kind>
Copy shuffle_kernel_for(std::int64_t word, std::int64_t channels) {
  return word == 1   ? shuffle_kernel_for<Kind, std::uint8_t>(channels)
         : word == 2 ? shuffle_kernel_for<Kind, std::uint16_t>(channels)
         : word == 4 ? shuffle_kernel_for<Kind, std::uint32_t>(channels)
                     : nullptr;
}

/// Null unless the rows are a few channels, and the columns whole pixels.
Copy find_shuffle(CopyTile& tile) {
  const std::int64_t word = tile.run_bytes;
  CopyAxis& channels = tile.rows;
  const CopyAxis& pixels = tile.columns;
  const std::int64_t pixel = word * channels.extent;
  if (!has_vector_shuffles()) return nullptr;
  if (channels.to == word && pixels.to == pixel) {
    if (pixels.from == word) return shuffle_kernel_for<Shuffle::from_planes>(word, channels.extent);
    const bool reversed = pixels.from == pixel && channels.from == -word;
    return reversed ? shuffle_kernel_for<Shuffle::reverse>(word, channels.extent) : nullptr;
  }
  if (pixels.to != word || pixels.from != pixel || std::abs(channels.from) != word) return nullptr;
  if (channels.from < 0) {  // BGR to RGB planes: fill the planes in the other order.
    tile.to += channels.to * (channels.extent - 1);
    tile.from += channels.from * (channels.extent - 1);
    channels = {channels.extent, -channels.to, -channels.from};
  }
  return shuffle_kernel_for<Shuffle::to_planes>(word, channels.extent);
}

}  // namespace

CopyKernel choose_kernel(CopyTile& whole) {
  // A loop over a few channels costs more than the bytes that it moves.
  constexpr std::int64_t few = 8;
  const std::int64_t runs = std::max<std::int64_t>(tile_bytes / whole.run_bytes, 1);
  if (whole.columns.extent < few && whole.rows.extent > whole.columns.extent) {
    std::swap(whole.rows, whole.columns);
  }
  const Copy gather = find_gather(whole);
  const Copy plain = gather ? gather : runs_kernel(whole.run_bytes);
  if (whole.rows.extent < few) {
    if (const Copy shuffled = find_shuffle(whole)) return {shuffled, few, runs};
    return {plain, few, std::max<std::int64_t>(runs / few, 1)};
  }
  // In a transposition, each cache line of a tile's source must last until the tile is done.
  if (std::abs(whole.rows.from) < std::abs(whole.columns.from) && whole.run_bytes < 64) {
    return {plain, 256 / whole.run_bytes, 32};
  }
  return {plain, std::max<std::int64_t>(runs / whole.columns.extent, 1), runs};
}

}  // namespace tensorbus::detail
