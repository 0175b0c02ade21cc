#include <algorithm>

#include "vision/row_loops.hpp"

namespace tensorbus::vision {
namespace {

void put(std::uint8_t* out, const Rgb& pixel) {
  out[0] = static_cast<std::uint8_t>(pixel.red);
  out[1] = static_cast<std::uint8_t>(pixel.green);
  out[2] = static_cast<std::uint8_t>(pixel.blue);
}

/// `Step` is the distance between two Y.
template <int Step>
void decode_pairs(std::uint8_t* __restrict out, const TensorbusFrame& frame, int x, int y,
                  int pairs) {
  const std::uint8_t* lights = address_in(frame.planes[0], x, y);
  const std::uint8_t* tints = address_in(frame.planes[1], x / 2, y >> frame.chroma_row_shift);
  const TensorbusYuvMatrix matrix = frame.matrix;
  // In two loops, since one that writes six bytes a step is not vectorised.
  constexpr std::int64_t piece = 128;
  for (std::int64_t first = 0; first < pairs; first += piece, out += 6 * piece) {
    const std::int64_t count = std::min(piece, pairs - first);
    std::uint8_t u[2 * piece];
    std::uint8_t v[2 * piece];
    for (std::int64_t i = 0; i < count; ++i) {
      u[2 * i] = u[2 * i + 1] = tints[2 * Step * (first + i)];
      v[2 * i] = v[2 * i + 1] = tints[2 * Step * (first + i) + Step];
    }
    for (std::int64_t i = 0; i < 2 * count; ++i) {
      put(out + 3 * i, from_yuv(matrix, lights[Step * (2 * first + i)], u[i], v[i]));
    }
  }
}

void decode(std::uint8_t* out, const TensorbusFrame& frame, int x, int y, int width) {
  const YuvPacking packing = packing_of(frame);
  // A YUV frame's width is even, so the last pair is whole.
  if (packing == YuvPacking::nv12) return decode_pairs<1>(out, frame, x, y, (width + 1) / 2);
  if (packing != YuvPacking::other) return decode_pairs<2>(out, frame, x, y, (width + 1) / 2);
  const TensorbusFrame local = frame;  // Which the bytes written cannot be part of.
  for (int i = 0; i < width; ++i) put(out + 3 * i, rgb_at(local, x + i, y));
}

void blend_rows(float* __restrict out, const RowTaps& row_taps) {
  const auto [rows, weights, taps, bytes, ahead] = row_taps;
  std::fill_n(out, bytes, 0.0F);
  for (int tap = 0; tap < taps; tap += 2) {
    const bool is_pair = tap + 1 < taps;
    const std::uint8_t* upper = rows[tap];
    const std::uint8_t* lower = is_pair ? rows[tap + 1] : upper;
    const float upper_weight = weights[tap];
    const float lower_weight = is_pair ? weights[tap + 1] : 0;
    for (int i = 0; i < bytes; ++i) {
      out[i] +=
          static_cast<float>(upper[i]) * upper_weight + static_cast<float>(lower[i]) * lower_weight;
    }
  }
}

void blend_columns(const Planes& out, const float* row, const ColumnTaps& columns) {
  using Four [[gnu::vector_size(16)]] = float;
  const auto [starts, all_weights, groups, taps, step] = columns;
  const float* weights = all_weights;
  for (int x = 0; x < groups * column_group; x += column_group) {
    Four sums[column_group] = {};
    for (int tap = 0; tap < taps; ++tap, weights += column_group) {
      for (int i = 0; i < column_group; ++i) {
        Four pixel;
        std::memcpy(&pixel, row + starts[x + i] + tap * step, sizeof pixel);
        sums[i] += pixel * weights[i];
      }
    }
    for (int plane = 0; plane < 3; ++plane) {
      for (int i = 0; i < column_group; ++i) out[plane][x + i] = sums[i][plane];
    }
  }
}

}  // namespace

const RowKernels& portable_row_kernels() {
  static constexpr RowKernels kernels{decode, blend_rows, blend_columns, store_loop,
                                      interleave_loop};
  return kernels;
}

}  // namespace tensorbus::vision
