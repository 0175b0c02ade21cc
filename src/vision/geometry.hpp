#pragma once

#include "memory/plugin_kernels.h"
#include "tensorbus/vision.hpp"

namespace tensorbus::vision {

Geometry place_frame(Size frame, Size input, const PreprocessOptions& options);

struct AxisMaps {
  TensorbusAxisMap x, y;
};

/// Throws `ArgumentError` for a geometry that makes no sense.
AxisMaps axis_maps(const Geometry& geometry);

}  // namespace tensorbus::vision
