#pragma once

#include <cstdint>
#include <string_view>

#include "tensorbus/tensor.hpp"

// JPEG and PNG, told apart by their content. Each function throws `Error` with a cause that reads
// on from the image's name.

namespace tensorbus::cli {

inline constexpr std::int64_t max_image_pixels = std::int64_t{1} << 28;

bool is_image(std::string_view start);

/// The picture, upright, in shareable host memory. Colour is uint8 [height, width, 3] in RGB order;
/// grey is [height, width], uint8 or uint16. Alpha is left out.
Tensor decode_image(std::string_view bytes);

/// Finds what can be found without decoding: a bad header, too many pixels, a missing end.
void check_image(std::string_view bytes);

}  // namespace tensorbus::cli
