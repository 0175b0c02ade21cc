#pragma once

#include <optional>
#include <string_view>

#include "tensor/text.hpp"
#include "tensorbus/error.hpp"
#include "tensorbus/vision.hpp"

namespace tensorbus::vision {

/// The format that a frame has by its name in a message. Throws for an encoding that cannot be
/// converted, since its bytes would pass for a grey image.
inline std::optional<PixelFormat> format_of_frame_named(std::string_view name) {
  if (name.starts_with("bayer_") || name == "nv21" || name == "nv24") {
    detail::fail<ArgumentError>("frames in the pixel format ", detail::quote(name),
                                " cannot be converted");
  }
  return pixel_format_named(name);
}

}  // namespace tensorbus::vision
