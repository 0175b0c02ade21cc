// The inner loops of preprocessing on the host, each over one row.
#pragma once

#include <array>
#include <cstdint>

#include "memory/plugin_kernels.h"

namespace tensorbus::vision {

/// How many of the input's columns are made at once. Rows of floats and of decoded pixels have room
/// for this many beyond their end.
inline constexpr int column_group = 8;

/// How to blend rows of `bytes` bytes into one.
struct RowTaps {
  const std::uint8_t* const* rows;
  const float* weights;
  int taps, bytes;
  /// How far on the next call's rows lie. A frame that has just arrived is in no near cache.
  std::int64_t ahead;
};

/// How to blend a row of pixels, each `step` floats apart, into `groups` groups of columns.
struct ColumnTaps {
  const int* starts;     // For each column, its first float. They never fall.
  const float* weights;  // [group, tap, column of the group]
  int groups, taps, step;
};

using Planes = std::array<float*, 3>;

struct RowKernels {
  /// Writes `width` pixels of RGB, from an even `x` on.
  void (*decode)(std::uint8_t* out, const TensorbusFrame& frame, int x, int y, int width);
  void (*blend_rows)(float* out, const RowTaps& taps);
  /// Plane `i` is made of the `i`th float of each pixel. It reads four of each.
  void (*blend_columns)(const Planes& out, const float* row, const ColumnTaps& taps);
  /// Writes `values * gain + bias`, without gaps.
  void (*store)(void* out, TensorbusElement element, const float* values, int count, float gain,
                float bias);
  /// The same for three planes, as floats, side by side.
  void (*interleave)(float* out, const Planes& planes, int count, const float* gain,
                     const float* bias);
  /// Both blends at once, for up to two taps of columns, reading only the pixels that count. It may
  /// be null.
  void (*sample)(const Planes& out, const RowTaps& rows, const ColumnTaps& columns) = nullptr;
};

/// Plain loops and vectors of four floats, of which compilers make NEON or SSE2.
const RowKernels& portable_row_kernels();
const RowKernels& fastest_row_kernels();

}  // namespace tensorbus::vision
