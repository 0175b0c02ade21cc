#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "tensorbus/tensor.hpp"

// What image.cpp and the decoders ask of each other.

namespace tensorbus::cli {

struct StoredImage {
  Tensor pixels;     // As the file has them, which may be on their side.
  std::string exif;  // From its TIFF header on; empty if there is none.
};

void check_jpeg(std::string_view bytes);
StoredImage decode_jpeg(std::string_view bytes);

void check_png(std::string_view bytes);
StoredImage decode_png(std::string_view bytes);

/// Throws `Error` beyond `max_image_pixels`.
void check_image_size(std::int64_t width, std::int64_t height);

}  // namespace tensorbus::cli
