#pragma once

#include "memory/plugin_kernels.h"
#include "tensorbus/vision.hpp"

namespace tensorbus::vision {

struct Frame {
  Size size;
  TensorbusFrame pixels;
};

/// Throws `ArgumentError` unless `frame` has the format's shape.
Frame read_frame(const TensorView& frame, std::optional<PixelFormat> format, YuvMatrix yuv);

}  // namespace tensorbus::vision
