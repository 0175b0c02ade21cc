#pragma once

#include "ros/decode.hpp"

namespace tensorbus::cli {

/// The picture of a JPEG or PNG message, named as its encoding. Depth images of
/// `compressed_depth_image_transport` are read too. Throws `ros::DecodeError`.
NamedTensor decompress(const ros::CompressedImage& message);

}  // namespace tensorbus::cli
