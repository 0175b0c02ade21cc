#pragma once

// The encodings of sensor_msgs/Image.

#include <cstdint>
#include <optional>
#include <string_view>

#include "tensorbus/dtype.hpp"

namespace tensorbus::ros {

struct PixelFormat {
  DType dtype;
  /// An image is [H, W] with one channel, and [H, W, C] with more.
  std::int64_t channels = 1;
  /// NV12 and NV21: half as many rows of colour follow the picture, which makes [H * 3 / 2, W].
  bool chroma_rows = false;
};

/// Of "rgb8", "16UC1", "bayer_rggb8", "yuyv", "nv12", ...
std::optional<PixelFormat> pixel_format(std::string_view encoding);

}  // namespace tensorbus::ros
