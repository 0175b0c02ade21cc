#include "vision/geometry.hpp"

#include <algorithm>
#include <cmath>

#include "vision/operands.hpp"

namespace tensorbus::vision {
namespace {

/// A thin frame that is to cover a square gets very long. This keeps `Window` within its integers.
constexpr int longest_target = 1 << 24;

void require_inside(const Rect& crop, Size frame) {
  if (crop.x < 0 || crop.y < 0 || crop.width < 1 || crop.height < 1 ||
      crop.width > frame.width - crop.x || crop.height > frame.height - crop.y) {
    refuse("the crop of ", crop.width, 'x', crop.height, " at (", crop.x, ", ", crop.y,
           ") must be a part of the frame of ", frame.width, 'x', frame.height);
  }
}

// Halves go to the even number, as in Python.
int rounded(double value) { return static_cast<int>(std::nearbyint(value)); }

/// With the rounding of Ultralytics' LetterBox.
Rect letterbox(const Rect& source, Size input) {
  const double scale = std::min(static_cast<double>(input.width) / source.width,
                                static_cast<double>(input.height) / source.height);
  const int width = std::max(1, rounded(source.width * scale));
  const int height = std::max(1, rounded(source.height * scale));
  return {(input.width - width) / 2, (input.height - height) / 2, width, height};
}

/// With the rounding of torchvision's Resize and CenterCrop.
Rect center_crop(const Rect& source, Size input, double fraction) {
  const auto uncropped = [&](int side) {
    return static_cast<std::int64_t>(side / fraction + 1e-6);
  };
  const std::int64_t least_width = uncropped(input.width);
  const std::int64_t least_height = uncropped(input.height);
  const int width = checked_extent(
      "the scaled frame's width",
      std::max(least_width, least_height * source.width / source.height), longest_target);
  const int height = checked_extent(
      "the scaled frame's height",
      std::max(least_height, least_width * source.height / source.width), longest_target);
  return {-rounded((width - input.width) / 2.0), -rounded((height - input.height) / 2.0), width,
          height};
}

}  // namespace

Geometry place_frame(Size frame, Size input, const PreprocessOptions& options) {
  const double fraction = options.crop_fraction;
  if (std::isnan(fraction) || fraction < 0.01 || fraction > 1) {
    refuse("crop_fraction must be from 0.01 to 1, not ", fraction);
  }
  if (fraction != 1 && options.fit != Fit::center_crop) {
    refuse("crop_fraction is only for the fit center_crop");
  }
  if (options.pad != PreprocessOptions{}.pad && options.fit != Fit::letterbox) {
    refuse("pad is only for the fit letterbox");
  }
  const Rect source = options.crop.value_or(Rect{0, 0, frame.width, frame.height});
  require_inside(source, frame);
  return {frame, input, source,
          options.fit == Fit::letterbox     ? letterbox(source, input)
          : options.fit == Fit::center_crop ? center_crop(source, input, fraction)
                                            : Rect{0, 0, input.width, input.height}};
}

AxisMaps axis_maps(const Geometry& geometry) {
  const auto& [frame, input, source, target] = geometry;
  for (const int side : {frame.width, frame.height, input.width, input.height}) {
    checked_extent("each side of a geometry's frame and input", side, longest_side);
  }
  require_inside(source, frame);
  const auto map_of = [](const TensorbusAxisMap& map) {
    checked_extent("each side of a geometry's target", map.target_size, longest_target);
    if (map.target_begin >= map.input_size || map.target_begin <= -map.target_size) {
      refuse("a geometry's target must overlap its input");
    }
    return map;
  };
  return {map_of({source.x, source.width, target.x, target.width, input.width}),
          map_of({source.y, source.height, target.y, target.height, input.height})};
}

}  // namespace tensorbus::vision
