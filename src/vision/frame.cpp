#include "vision/frame.hpp"

#include <cmath>

#include "vision/operands.hpp"
#include "vision/sampling.hpp"

namespace tensorbus::vision {
namespace {

struct FormatInfo {
  std::string_view name;
  const char* shape;
  int channels;
  std::array<int, 3> channel_of;  // Which holds R, G and B, or Y, U and V.
};

/// In the order of `PixelFormat`.
constexpr std::array<FormatInfo, 8> formats{{
    {"rgb8", "[H, W, 3]", 3, {0, 1, 2}},
    {"bgr8", "[H, W, 3]", 3, {2, 1, 0}},
    {"rgba8", "[H, W, 4]", 4, {0, 1, 2}},
    {"bgra8", "[H, W, 4]", 4, {2, 1, 0}},
    {"mono8", "[H, W] or [H, W, 1]", 1, {0, 0, 0}},
    {"nv12", "[H * 3 / 2, W] with H and W even", 1, {0, 0, 0}},
    {"yuyv", "[H, W, 2] with W even", 2, {0, 1, 1}},
    {"uyvy", "[H, W, 2] with W even", 2, {1, 0, 0}},
}};

TensorbusYuvMatrix coefficients_of(YuvMatrix yuv) {
  const bool is_bt709 = yuv == YuvMatrix::bt709 || yuv == YuvMatrix::bt709_full;
  const bool is_full = yuv == YuvMatrix::bt601_full || yuv == YuvMatrix::bt709_full;
  const double red = is_bt709 ? 0.2126 : 0.299;
  const double blue = is_bt709 ? 0.0722 : 0.114;
  const double green = 1 - red - blue;
  const double tint = is_full ? 2 : 2 * 255.0 / 224;
  const auto fixed = [](double value) {
    return static_cast<std::int32_t>(std::lround(value * (1 << yuv_fraction_bits)));
  };
  return {.black = is_full ? 0 : 16,
          .y = fixed(is_full ? 1 : 255.0 / 219),
          .red_v = fixed(tint * (1 - red)),
          .green_u = fixed(-tint * (1 - blue) * blue / green),
          .green_v = fixed(-tint * (1 - red) * red / green),
          .blue_u = fixed(tint * (1 - blue))};
}

PixelFormat guess_format(const TensorView& frame, std::int64_t channels) {
  if (channels == 1) return PixelFormat::mono8;
  if (channels == 3) return PixelFormat::rgb8;
  if (channels == 4) return PixelFormat::rgba8;
  if (channels == 2) refuse("a frame with 2 channels needs its format named: yuyv or uyvy");
  refuse("a frame must be [H, W] or [H, W, C] with 1, 3 or 4 channels last, not ", frame);
}

}  // namespace

std::optional<PixelFormat> pixel_format_named(std::string_view name) {
  if (name == "yuv422") return PixelFormat::uyvy;
  if (name == "yuv422_yuy2") return PixelFormat::yuyv;
  for (std::size_t index = 0; index < formats.size(); ++index) {
    if (formats[index].name == name) return static_cast<PixelFormat>(index);
  }
  return std::nullopt;
}

Frame read_frame(const TensorView& frame, std::optional<PixelFormat> named, YuvMatrix yuv) {
  require_dtype("a frame", frame, {dtypes::uint8});
  TensorView view = without_batch(frame, 3);
  if (view.rank() == 3 && view.shape()[2] > 4) view = without_batch(view, 2);
  const std::int64_t channels = view.rank() == 3 ? view.shape()[2] : view.rank() == 2 ? 1 : 0;
  const PixelFormat format = named ? *named : guess_format(frame, channels);
  const FormatInfo& info = formats.at(static_cast<std::size_t>(format));
  const bool is_nv12 = format == PixelFormat::nv12;
  const bool is_yuv = is_nv12 || info.channels == 2;
  if (channels != info.channels || (is_yuv && view.shape()[1] % 2 != 0) ||
      (is_nv12 && view.shape()[0] % 3 != 0)) {
    refuse("a frame of ", info.name, " must be ", info.shape, ", not ", frame);
  }
  const std::int64_t height = is_nv12 ? view.shape()[0] / 3 * 2 : view.shape()[0];
  Frame result{{checked_extent("a frame's width", view.shape()[1], longest_side),
                checked_extent("a frame's height", height, longest_side)},
               {.is_yuv = is_yuv, .chroma_row_shift = is_nv12, .matrix = coefficients_of(yuv)}};

  const auto* data = static_cast<const std::uint8_t*>(view.data());
  const std::int64_t row = view.strides()[0];
  const std::int64_t column = view.strides()[1];
  const std::int64_t channel = channels > 1 ? view.strides()[2] : 0;
  for (int index = 0; index < 3; ++index) {
    TensorbusPlane& plane = result.pixels.planes[index];
    plane = {data + info.channel_of[index] * channel, row, column};
    if (!is_yuv || index == 0) continue;
    plane.data += (is_nv12 ? height * row : 0) + (index == 2 ? column : 0);
    plane.column *= 2;
  }
  return result;
}

Size frame_size(const TensorView& frame, std::optional<PixelFormat> format) {
  return read_frame(frame, format, {}).size;
}

}  // namespace tensorbus::vision
