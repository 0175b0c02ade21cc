#include "cli/image.hpp"

#include "cli/image_formats.hpp"
#include "tensor/text.hpp"
#include "tensorbus/error.hpp"
#include "tensorbus/memory.hpp"

namespace tensorbus::cli {
namespace {

using detail::fail;

bool is_jpeg(std::string_view start) { return start.starts_with("\xff\xd8\xff"); }
bool is_png(std::string_view start) { return start.starts_with("\x89PNG"); }

void require_image(std::string_view bytes) {
  if (!is_image(bytes)) fail<Error>("it is neither a JPEG nor a PNG image");
}

/// The tag's value, 1 to 8. As in viewers, one that is missing or makes no sense means upright.
std::size_t exif_orientation(std::string_view exif) {
  constexpr std::size_t orientation_tag = 0x0112, long_type = 4, entry_bytes = 12;
  const bool big_endian = exif.starts_with("MM");
  const auto number = [&](std::size_t at, std::size_t size) {
    std::size_t value = 0;
    for (std::size_t index = 0; index < size && at + size <= exif.size(); ++index) {
      const char byte = exif[at + (big_endian ? index : size - 1 - index)];
      value = value << 8 | static_cast<unsigned char>(byte);
    }
    return value;
  };
  const std::size_t directory = number(4, 4);
  for (std::size_t index = 0; index < number(directory, 2); ++index) {
    const std::size_t entry = directory + 2 + index * entry_bytes;
    if (number(entry, 2) != orientation_tag) continue;
    const std::size_t value = number(entry + 8, number(entry + 2, 2) == long_type ? 4 : 2);
    return value >= 1 && value <= 8 ? value : 1;
  }
  return 1;
}

Tensor upright(const StoredImage& image) {
  const std::size_t orientation = exif_orientation(image.exif);
  if (orientation == 1) return image.pixels;
  Tensor view = image.pixels;
  const auto flip = [&view](std::size_t axis) {
    view = view.slice(axis, view.shape()[axis] - 1, -1, -1);
  };
  if (orientation >= 5) view = view.permute(view.rank() == 3 ? Dims{1, 0, 2} : Dims{1, 0});
  if (orientation % 4 >= 2) flip(1);
  if ((orientation - 1) % 4 >= 2) flip(0);
  Tensor result = allocate(view.shape(), view.dtype());
  copy(result, view);
  return result;
}

}  // namespace

void check_image_size(std::int64_t width, std::int64_t height) {
  if (width * height > max_image_pixels) {
    fail<Error>("it is too large: it claims ", width, " x ", height, " pixels, and the limit is ",
                max_image_pixels, " in all");
  }
}

bool is_image(std::string_view start) { return is_jpeg(start) || is_png(start); }

Tensor decode_image(std::string_view bytes) {
  require_image(bytes);
  return upright(is_jpeg(bytes) ? decode_jpeg(bytes) : decode_png(bytes));
}

void check_image(std::string_view bytes) {
  require_image(bytes);
  is_jpeg(bytes) ? check_jpeg(bytes) : check_png(bytes);
}

}  // namespace tensorbus::cli
