#pragma once

// The ROS 2 message types that tensorbus reads and writes.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace tensorbus::ros {

enum class Type : std::uint8_t {
  image,             // sensor_msgs/Image
  point_cloud,       // sensor_msgs/PointCloud2
  tensor,            // tensor_msgs/ExperimentalTensor
  tensors,           // tensorbus_msgs/Tensors, which holds any message exactly
  detections,        // vision_msgs/Detection2DArray, written only
  compressed_image,  // sensor_msgs/CompressedImage, read only: see `read_compressed_image`
};

struct TypeInfo {
  std::string_view name;      // "sensor_msgs/msg/Image"
  std::string_view dds_name;  // "sensor_msgs::msg::dds_::Image_"
  std::string_view hash;      // "RIHS01_d31d..."
};

const TypeInfo& info(Type type);

/// From "sensor_msgs/msg/Image", "sensor_msgs/Image" or "sensor_msgs::msg::dds_::Image_".
std::optional<Type> find_type(std::string_view name);

/// The type's definition and those of the types in it, in the encoding `ros2msg`.
std::string schema(Type type);

}  // namespace tensorbus::ros
