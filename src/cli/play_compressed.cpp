#include "cli/play_compressed.hpp"

#include <algorithm>
#include <cstring>
#include <limits>

#include "cli/image.hpp"
#include "ros/image.hpp"
#include "tensor/text.hpp"
#include "tensorbus/memory.hpp"

namespace tensorbus::cli {
namespace {

/// What comes before the PNG of a depth image.
struct DepthHeader {
  std::int32_t format;
  float scale;
  float offset;
};

Tensor decode(std::string_view bytes, std::string_view format) {
  try {
    return decode_image(bytes);
  } catch (const Error& cause) {
    detail::fail<ros::DecodeError>("cannot read the image of the format ", detail::quote(format),
                                   ": ", cause.what());
  }
}

/// Floats are stored as 16 bits of inverse depth, with 0 for none.
Tensor to_metres(const Tensor& inverse, const DepthHeader& header) {
  Tensor depth = allocate(inverse.shape(), dtypes::float32);
  const auto* from = static_cast<const std::uint16_t*>(inverse.data());
  std::transform(from, from + inverse.size(), static_cast<float*>(depth.mutable_data()),
                 [&](std::uint16_t value) {
                   return value == 0 ? std::numeric_limits<float>::quiet_NaN()
                                     : header.scale / (static_cast<float>(value) - header.offset);
                 });
  return depth;
}

}  // namespace

NamedTensor decompress(const ros::CompressedImage& message) {
  // The format is "jpeg", or names the original encoding first: "bgr8; jpeg compressed bgr8".
  const std::string original(message.format.substr(0, message.format.find(';')));
  std::string_view bytes(reinterpret_cast<const char*>(message.data.data()), message.data.size());
  std::optional<DepthHeader> depth;
  if (message.format.find("compressedDepth") != std::string_view::npos &&
      bytes.size() >= sizeof(DepthHeader)) {
    std::memcpy(&depth.emplace(), bytes.data(), sizeof(DepthHeader));
    bytes.remove_prefix(sizeof(DepthHeader));
  }

  const Tensor image = decode(bytes, message.format);
  if (image.rank() == 3) return {"rgb8", image};
  if (depth && original == "32FC1" && image.dtype() == dtypes::uint16) {
    return {original, to_metres(image, *depth)};
  }
  const std::optional<ros::PixelFormat> format = ros::pixel_format(original);
  if (format && format->channels == 1 && !format->chroma_rows && format->dtype == image.dtype()) {
    return {original, image};
  }
  return {image.dtype() == dtypes::uint8 ? "mono8" : "mono16", image};
}

}  // namespace tensorbus::cli
