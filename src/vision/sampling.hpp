// Which of a frame's pixels make one of the input's, on the host and in kernels.
#pragma once

#include "vision/elements.hpp"

namespace tensorbus::vision {

struct Colour {
  float red, green, blue;

  TENSORBUS_ANYWHERE void add(const Colour& other, float weight) {
    red += other.red * weight;
    green += other.green * weight;
    blue += other.blue * weight;
  }
};

/// BT.601's, as in Pillow and OpenCV. Written so that a grey stays exactly what it is.
TENSORBUS_ANYWHERE float luma(float red, float green, float blue) {
  return green + 0.299F * (red - green) + 0.114F * (blue - green);
}

constexpr int yuv_fraction_bits = 13;

struct Rgb {
  int red, green, blue;
};

TENSORBUS_ANYWHERE Rgb from_yuv(const TensorbusYuvMatrix& matrix, int y, int u, int v) {
  const int light = larger(0, y - matrix.black) * matrix.y + (1 << (yuv_fraction_bits - 1));
  const auto channel = [light](int tint) {
    return clamped((light + tint) >> yuv_fraction_bits, 0, 255);
  };
  return {channel(matrix.red_v * (v - 128)),
          channel(matrix.green_u * (u - 128) + matrix.green_v * (v - 128)),
          channel(matrix.blue_u * (u - 128))};
}

TENSORBUS_ANYWHERE const std::uint8_t* address_in(const TensorbusPlane& plane, int x, int y) {
  return plane.data + y * plane.row + x * plane.column;
}

TENSORBUS_ANYWHERE Rgb rgb_at(const TensorbusFrame& frame, int x, int y) {
  const int chroma_x = x >> frame.is_yuv;
  const int chroma_y = y >> frame.chroma_row_shift;
  const int first = *address_in(frame.planes[0], x, y);
  const int second = *address_in(frame.planes[1], chroma_x, chroma_y);
  const int third = *address_in(frame.planes[2], chroma_x, chroma_y);
  return frame.is_yuv ? from_yuv(frame.matrix, first, second, third) : Rgb{first, second, third};
}

TENSORBUS_ANYWHERE Colour colour_of(const Rgb& pixel) {
  return {static_cast<float>(pixel.red), static_cast<float>(pixel.green),
          static_cast<float>(pixel.blue)};
}

/// A triangle of weights over a run of the source's pixels. Distances are whole numbers, in units
/// of 1 / (2 * target_size) pixels, so they are as exact at a frame's far edge as at its near one.
struct Window {
  int first, count;
  int offset;  // Of the first pixel from the triangle's peak.
  int spacing, radius;
  float scale;

  /// Its weight is exactly 1, so a pixel that is not blended keeps its value.
  TENSORBUS_ANYWHERE static Window only(int pixel) { return {pixel, 1, 0, 0, 1, 1}; }

  TENSORBUS_ANYWHERE int end() const { return first + count; }
  TENSORBUS_ANYWHERE float weight(int tap) const {
    const int distance = offset + tap * spacing;
    return static_cast<float>(radius - larger(distance, -distance)) * scale;
  }
};

TENSORBUS_ANYWHERE bool is_shown(const TensorbusAxisMap& map, int position) {
  return position >= map.target_begin && position < map.target_begin + map.target_size;
}

/// For a position of the input that `is_shown`. `first` counts from `source_begin`.
TENSORBUS_ANYWHERE Window window_at(const TensorbusAxisMap& map, TensorbusFilter filter,
                                    int position) {
  using Wide = std::int64_t;
  const int index = position - map.target_begin;
  const int from = map.source_size;
  const int to = map.target_size;
  if (filter == TENSORBUS_NEAREST) {
    // In OpenCV's own steps, whose rounding decides between two pixels.
    const double step = 1 / (static_cast<double>(to) / from);
    return Window::only(smaller(static_cast<int>(index * step), from - 1));
  }
  const int spacing = 2 * to;
  const int radius = 2 * (filter == TENSORBUS_ANTIALIAS ? larger(from, to) : to);
  const Wide peak = (2 * Wide{index} + 1) * from - to;  // From the centre of pixel 0.
  const int first = peak < radius ? 0 : static_cast<int>((peak - radius) / spacing) + 1;
  const int count = smaller(from, static_cast<int>((peak + radius - 1) / spacing) + 1) - first;
  if (count == 1) return Window::only(first);
  const auto offset = static_cast<int>(Wide{first} * spacing - peak);

  // The taps before the peak, and the others, are two arithmetic series.
  const Wide rising = clamped((spacing - 1 - offset) / spacing, 0, count);
  const Wide falling = count - rising;
  const Wide distances = -rising * (offset + (rising - 1) * to) +
                         falling * (offset + rising * spacing + (falling - 1) * to);
  const auto total = static_cast<float>(Wide{count} * radius - distances);
  return {first, count, offset, spacing, radius, 1 / total};
}

/// Which of the `cells` that span the input holds the centre of a frame's pixel; -1 if none does.
TENSORBUS_ANYWHERE int cell_at(const TensorbusAxisMap& map, int cells, int pixel) {
  const std::int64_t index = pixel - map.source_begin;
  const std::int64_t unit = 2 * std::int64_t{map.source_size};
  const std::int64_t position = (2 * index + 1) * map.target_size + unit * map.target_begin;
  const std::int64_t whole = unit * map.input_size;
  if (index < 0 || index >= map.source_size || position < 0 || position >= whole) return -1;
  return static_cast<int>(position * cells / whole);
}

}  // namespace tensorbus::vision
