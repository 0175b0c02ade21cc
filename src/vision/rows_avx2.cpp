#include "vision/row_loops.hpp"

#if defined(__x86_64__)
#include <immintrin.h>

#include "vision/rows_avx2.hpp"

namespace tensorbus::vision {
namespace {

TENSORBUS_AVX2 __m128i load_8_bytes(const std::uint8_t* from) {
  return _mm_loadl_epi64(reinterpret_cast<const __m128i*>(from));
}

TENSORBUS_AVX2 __m256i pairs_of(int low, int high) {
  return _mm256_unpacklo_epi16(_mm256_set1_epi16(static_cast<std::int16_t>(low)),
                               _mm256_set1_epi16(static_cast<std::int16_t>(high)));
}

/// A shuffle that makes, of eight packed pixels, their Y beside their U or V, as 16 bits each.
TENSORBUS_AVX2 __m256i pick_light_and_tint(int light, int tint) {
  const __m256i lights = _mm256_setr_epi32(0, 2, 4, 6, 8, 10, 12, 14);
  const __m256i tints = _mm256_slli_epi32(_mm256_setr_epi32(0, 0, 4, 4, 8, 8, 12, 12), 16);
  return _mm256_add_epi16(_mm256_or_si256(lights, tints), pairs_of(0x8000 + light, 0x8000 + tint));
}

TENSORBUS_AVX2 __m256i round_fraction(__m256i sum) {
  const __m256i half = _mm256_set1_epi32(1 << (yuv_fraction_bits - 1));
  return _mm256_srai_epi32(_mm256_add_epi32(sum, half), yuv_fraction_bits);
}

/// `from_yuv`, eight pixels at a time.
TENSORBUS_AVX2 void decode(std::uint8_t* out, const TensorbusFrame& frame, int x, int y,
                           int width) {
  const YuvPacking packing = packing_of(frame);
  const int whole = packing == YuvPacking::other ? 0 : width / 8 * 8;
  const std::uint8_t* lights = address_in(frame.planes[0], x, y);
  const std::uint8_t* tints = address_in(frame.planes[1], x / 2, y >> frame.chroma_row_shift);
  const int light_at = packing == YuvPacking::uyvy ? 1 : 0;
  const __m256i pick_u = pick_light_and_tint(light_at, 1 - light_at);
  const __m256i pick_v = pick_light_and_tint(light_at, 3 - light_at);
  const TensorbusYuvMatrix matrix = frame.matrix;
  const __m256i black = pairs_of(matrix.black, 0);
  const __m256i neutral = pairs_of(0, 128);
  const __m256i to_rgb = _mm256_broadcastsi128_si256(
      _mm_setr_epi8(0, 4, 8, 1, 5, 9, 2, 6, 10, 3, 7, 11, -1, -1, -1, -1));

  for (int i = 0; i < whole; i += 8) {
    const __m256i packed = _mm256_broadcastsi128_si256(
        packing == YuvPacking::nv12
            ? _mm_unpacklo_epi8(load_8_bytes(lights + i), load_8_bytes(tints + i))
            : _mm_loadu_si128(reinterpret_cast<const __m128i*>(lights - light_at + 2 * i)));
    const __m256i yu =
        _mm256_sub_epi16(_mm256_subs_epu16(_mm256_shuffle_epi8(packed, pick_u), black), neutral);
    const __m256i yv =
        _mm256_sub_epi16(_mm256_subs_epu16(_mm256_shuffle_epi8(packed, pick_v), black), neutral);
    const __m256i red = round_fraction(_mm256_madd_epi16(yv, pairs_of(matrix.y, matrix.red_v)));
    const __m256i blue = round_fraction(_mm256_madd_epi16(yu, pairs_of(matrix.y, matrix.blue_u)));
    const __m256i green =
        round_fraction(_mm256_add_epi32(_mm256_madd_epi16(yu, pairs_of(matrix.y, matrix.green_u)),
                                        _mm256_madd_epi16(yv, pairs_of(0, matrix.green_v))));
    const __m256i rgb = _mm256_shuffle_epi8(
        _mm256_packus_epi16(_mm256_packs_epi32(red, green), _mm256_packs_epi32(blue, blue)),
        to_rgb);
    _mm_storeu_si128(reinterpret_cast<__m128i*>(out + 3 * i), _mm256_castsi256_si128(rgb));
    _mm_storeu_si128(reinterpret_cast<__m128i*>(out + 3 * i + 12),
                     _mm256_extracti128_si256(rgb, 1));
  }
  if (whole < width) {
    portable_row_kernels().decode(out + 3 * whole, frame, x + whole, y, width - whole);
  }
}

/// `Taps` is their number, or 0 if that is known only at run time.
template <int Taps>
TENSORBUS_AVX2 void blend_rows_of(float* __restrict out, const RowTaps& row_taps) {
  const auto [rows, weights, taps, bytes, ahead] = row_taps;
  constexpr int vectors = 8;
  for (int next = 0; next < bytes; next += 8 * vectors) {
    // The last piece overlaps the one before, rather than read past the row.
    const int at = smaller(next, bytes - 8 * vectors);
    __m256 sums[vectors] = {};
    for (int tap = 0; tap < (Taps != 0 ? Taps : taps); ++tap) {
      const __m256 weight = _mm256_set1_ps(weights[tap]);
      __builtin_prefetch(rows[tap] + at + ahead, 0, 2);
      for (int i = 0; i < vectors; ++i) {
        const __m256i values = _mm256_cvtepu8_epi32(load_8_bytes(rows[tap] + at + 8 * i));
        sums[i] = _mm256_fmadd_ps(_mm256_cvtepi32_ps(values), weight, sums[i]);
      }
    }
    for (int i = 0; i < vectors; ++i) _mm256_storeu_ps(out + at + 8 * i, sums[i]);
  }
}

void blend_rows(float* out, const RowTaps& rows) {
  const auto blend = rows.bytes < 64  ? portable_row_kernels().blend_rows
                     : rows.taps == 1 ? blend_rows_of<1>
                     : rows.taps == 2 ? blend_rows_of<2>
                                      : blend_rows_of<0>;
  blend(out, rows);
}

/// Adds one tap to the columns `Lane` and `Lane + 4` of a group.
template <int Lane>
TENSORBUS_AVX2 __m256 add_tap(__m256 sum, const float* row, const int* starts, __m256 weights) {
  const __m256 pixels = _mm256_loadu2_m128(row + starts[Lane + 4], row + starts[Lane]);
  return _mm256_fmadd_ps(pixels, _mm256_permute_ps(weights, Lane * 0x55), sum);
}

template <int Taps>
TENSORBUS_AVX2 void blend_columns_of(const Planes& out, const float* row,
                                     const ColumnTaps& columns) {
  const auto [starts, all_weights, groups, taps, step] = columns;
  const auto [first, second, third] = out;
  const float* weights = all_weights;
  for (int x = 0; x < groups * column_group; x += column_group) {
    __m256 sums[4] = {};
    for (int tap = 0; tap < (Taps != 0 ? Taps : taps); ++tap, weights += column_group) {
      const __m256 of_tap = _mm256_loadu_ps(weights);
      sums[0] = add_tap<0>(sums[0], row + tap * step, starts + x, of_tap);
      sums[1] = add_tap<1>(sums[1], row + tap * step, starts + x, of_tap);
      sums[2] = add_tap<2>(sums[2], row + tap * step, starts + x, of_tap);
      sums[3] = add_tap<3>(sums[3], row + tap * step, starts + x, of_tap);
    }
    const __m256 left = _mm256_unpacklo_ps(sums[0], sums[1]);
    const __m256 right = _mm256_unpacklo_ps(sums[2], sums[3]);
    _mm256_storeu_ps(first + x, _mm256_shuffle_ps(left, right, 0x44));
    _mm256_storeu_ps(second + x, _mm256_shuffle_ps(left, right, 0xEE));
    _mm256_storeu_ps(third + x, _mm256_shuffle_ps(_mm256_unpackhi_ps(sums[0], sums[1]),
                                                  _mm256_unpackhi_ps(sums[2], sums[3]), 0x44));
  }
}

void blend_columns(const Planes& out, const float* row, const ColumnTaps& columns) {
  const auto blend = columns.taps == 1   ? blend_columns_of<1>
                     : columns.taps == 2 ? blend_columns_of<2>
                                         : blend_columns_of<0>;
  blend(out, row, columns);
}

TENSORBUS_AVX2 void store(void* out, TensorbusElement element, const float* values, int count,
                          float gain, float bias) {
  int done = 0;
  for (; element == TENSORBUS_FLOAT16 && done + 8 <= count; done += 8) {
    const __m256 scaled =
        _mm256_fmadd_ps(_mm256_loadu_ps(values + done), _mm256_set1_ps(gain), _mm256_set1_ps(bias));
    _mm_storeu_si128(reinterpret_cast<__m128i*>(static_cast<Float16*>(out) + done),
                     _mm256_cvtps_ph(scaled, _MM_FROUND_TO_NEAREST_INT));
  }
  store_loop(static_cast<Float16*>(out) + done, element, values + done, count - done, gain, bias);
}

TENSORBUS_AVX2 void interleave(float* out, const Planes& planes, int count, const float* gain,
                               const float* bias) {
  interleave_loop(out, planes, count, gain, bias);
}

}  // namespace
}  // namespace tensorbus::vision
#endif

const tensorbus::vision::RowKernels& tensorbus::vision::fastest_row_kernels() {
#if defined(__x86_64__)
  static constexpr RowKernels avx2{decode, blend_rows, blend_columns,
                                   store,  interleave, sample_with_avx2};
  // Every processor with these two has F16C, which not every compiler can ask about.
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) return avx2;
#endif
  return portable_row_kernels();
}
