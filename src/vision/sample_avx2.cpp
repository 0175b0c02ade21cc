// Bilinear and nearest sampling of a frame that shrinks a lot, and so has most pixels unused.

#if defined(__x86_64__)
#include <immintrin.h>

#include <algorithm>

#include "vision/rows_avx2.hpp"

namespace tensorbus::vision {
namespace {

/// One load takes both of a column's pixels.
constexpr int load_bytes = 8;

TENSORBUS_AVX2 __m256i spread(const std::uint8_t* from) {
  return _mm256_broadcastq_epi64(_mm_loadl_epi64(reinterpret_cast<const __m128i*>(from)));
}

/// The bytes of the columns 0, 1, 4 and 5, each with its right pixel moved to its upper half.
TENSORBUS_AVX2 __m256 load_columns(const std::uint8_t* row, const int* starts, __m256i to_halves) {
  const __m256i low = _mm256_blend_epi32(spread(row + starts[0]), spread(row + starts[1]), 0x0C);
  const __m256i high = _mm256_blend_epi32(spread(row + starts[4]), spread(row + starts[5]), 0xC0);
  return _mm256_castsi256_ps(_mm256_shuffle_epi8(_mm256_blend_epi32(low, high, 0xF0), to_halves));
}

TENSORBUS_AVX2 void add_pixels(__m256 (&sums)[3], __m256 pixels, __m256 weights) {
  for (int plane = 0; plane < 3; ++plane) {
    const __m256i values = _mm256_and_si256(
        _mm256_srli_epi32(_mm256_castps_si256(pixels), 8 * plane), _mm256_set1_epi32(0xFF));
    sums[plane] = _mm256_fmadd_ps(_mm256_cvtepi32_ps(values), weights, sums[plane]);
  }
}

/// For a group so near the end of the row that a load would pass it.
void sample_last_group(const Planes& out, const RowTaps& rows, const ColumnTaps& columns, int x) {
  for (int i = 0; i < column_group; ++i) {
    std::array<float, 3> sums{};
    for (int tap = 0; tap < columns.taps; ++tap) {
      const float weight = columns.weights[x * columns.taps + tap * column_group + i];
      const int at = columns.starts[x + i] + tap * columns.step;
      for (int row = 0; row < rows.taps; ++row) {
        for (int plane = 0; plane < 3; ++plane) {
          const float value = rows.rows[row][std::min(at + plane, rows.bytes - 1)];
          sums[plane] += value * (weight * rows.weights[row]);
        }
      }
    }
    for (int plane = 0; plane < 3; ++plane) out[plane][x + i] = sums[plane];
  }
}

template <int Taps>
TENSORBUS_AVX2 void sample(const Planes& out, const RowTaps& row_taps, const ColumnTaps& columns) {
  const auto [rows, row_weights, row_count, bytes, ahead] = row_taps;
  const Planes planes = out;
  const __m256i to_halves =
      _mm256_add_epi8(_mm256_broadcastsi128_si256(
                          _mm_setr_epi8(0, 1, 2, 3, 0, 1, 2, 3, 8, 9, 10, 11, 8, 9, 10, 11)),
                      _mm256_slli_epi64(_mm256_set1_epi8(static_cast<char>(columns.step)), 32));
  const int end = columns.groups * column_group;
  for (int x = 0; x < end; x += column_group) {
    const int* starts = columns.starts + x;
    if (starts[column_group - 1] + load_bytes > bytes) {
      sample_last_group(out, row_taps, columns, x);
      continue;
    }
    const float* weights = columns.weights + x * Taps;
    __m256 sums[3] = {};
    for (int index = 0; index < row_count; ++index) {
      const std::uint8_t* row = rows[index];
      for (int i = 0; i < column_group; i += 2) __builtin_prefetch(row + starts[i] + ahead, 0, 2);
      const __m256 one = load_columns(row, starts, to_halves);
      const __m256 other = load_columns(row, starts + 2, to_halves);
      const __m256 of_row = _mm256_set1_ps(row_weights[index]);
      add_pixels(sums, _mm256_shuffle_ps(one, other, 0x88), _mm256_loadu_ps(weights) * of_row);
      if constexpr (Taps == 2) {
        add_pixels(sums, _mm256_shuffle_ps(one, other, 0xDD),
                   _mm256_loadu_ps(weights + column_group) * of_row);
      }
    }
    for (int plane = 0; plane < 3; ++plane) _mm256_storeu_ps(planes[plane] + x, sums[plane]);
  }
}

}  // namespace

void sample_with_avx2(const Planes& out, const RowTaps& rows, const ColumnTaps& columns) {
  (columns.taps == 1 ? sample<1> : sample<2>)(out, rows, columns);
}

}  // namespace tensorbus::vision
#endif
