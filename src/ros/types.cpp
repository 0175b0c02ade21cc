#include "ros/types.hpp"

#include <algorithm>
#include <array>
#include <vector>

namespace tensorbus::ros {
namespace {

// In the order of `Type`. A hash covers the names and types of all fields, nested ones included.
constexpr auto types = std::to_array<TypeInfo>({
    {"sensor_msgs/msg/Image", "sensor_msgs::msg::dds_::Image_",
     "RIHS01_d31d41a9a4c4bc8eae9be757b0beed306564f7526c88ea6a4588fb9582527d47"},
    {"sensor_msgs/msg/PointCloud2", "sensor_msgs::msg::dds_::PointCloud2_",
     "RIHS01_9198cabf7da3796ae6fe19c4cb3bdd3525492988c70522628af5daa124bae2b5"},
    {"tensor_msgs/msg/ExperimentalTensor", "tensor_msgs::msg::dds_::ExperimentalTensor_",
     "RIHS01_3137fa014c7c094b5e604cc24a07f342da9efe8d34af7b7169a3eac8447cab9f"},
    {"tensorbus_msgs/msg/Tensors", "tensorbus_msgs::msg::dds_::Tensors_",
     "RIHS01_7b669771863cc8327110cd2ff5ee77e94b67d52b9a969bfc2bba3304aecbabe9"},
    {"vision_msgs/msg/Detection2DArray", "vision_msgs::msg::dds_::Detection2DArray_",
     "RIHS01_214274120007f4a683866481336b70310268cfa107aebe9d594a6acf75bda968"},
    {"sensor_msgs/msg/CompressedImage", "sensor_msgs::msg::dds_::CompressedImage_",
     "RIHS01_15640771531571185e2efc8a100baf923961a4d15d5569652e6cb6691e8e371a"},
});

struct Definition {
  std::string_view name;
  std::string_view fields;  // Nested types are named in full, which is how `schema` finds them.
};

constexpr auto definitions = std::to_array<Definition>({
    {"builtin_interfaces/Time", "int32 sec\nuint32 nanosec\n"},
    {"std_msgs/Header", "builtin_interfaces/Time stamp\nstring frame_id\n"},
    {"sensor_msgs/Image",
     "std_msgs/Header header\nuint32 height\nuint32 width\nstring encoding\nuint8 is_bigendian\n"
     "uint32 step\nuint8[] data\n"},
    {"sensor_msgs/CompressedImage", "std_msgs/Header header\nstring format\nuint8[] data\n"},
    {"sensor_msgs/PointCloud2",
     "std_msgs/Header header\nuint32 height\nuint32 width\nsensor_msgs/PointField[] fields\n"
     "bool is_bigendian\nuint32 point_step\nuint32 row_step\nuint8[] data\nbool is_dense\n"},
    {"sensor_msgs/PointField",
     "uint8 INT8=1\nuint8 UINT8=2\nuint8 INT16=3\nuint8 UINT16=4\nuint8 INT32=5\nuint8 UINT32=6\n"
     "uint8 FLOAT32=7\nuint8 FLOAT64=8\n"
     "string name\nuint32 offset\nuint8 datatype\nuint32 count\n"},
    {"tensor_msgs/ExperimentalTensor",
     "uint8 dtype_code\nuint8 dtype_bits\nuint16 dtype_lanes\nint64[] shape\nint64[] strides\n"
     "uint64 byte_offset\nuint8[] data\n"},
    {"tensorbus_msgs/Tensors",
     "std_msgs/Header header\nint8 stamp_era\nuint64 sequence\n"
     "tensorbus_msgs/NamedTensor[] tensors\n"},
    {"tensorbus_msgs/NamedTensor", "string name\nstring dtype\nint64[] shape\nuint8[] data\n"},
    {"vision_msgs/Detection2DArray",
     "std_msgs/Header header\nvision_msgs/Detection2D[] detections\n"},
    {"vision_msgs/Detection2D",
     "std_msgs/Header header\nvision_msgs/ObjectHypothesisWithPose[] results\n"
     "vision_msgs/BoundingBox2D bbox\nstring id\n"},
    {"vision_msgs/ObjectHypothesisWithPose",
     "vision_msgs/ObjectHypothesis hypothesis\ngeometry_msgs/PoseWithCovariance pose\n"},
    {"vision_msgs/ObjectHypothesis", "string class_id\nfloat64 score\n"},
    {"vision_msgs/BoundingBox2D", "vision_msgs/Pose2D center\nfloat64 size_x\nfloat64 size_y\n"},
    {"vision_msgs/Pose2D", "vision_msgs/Point2D position\nfloat64 theta\n"},
    {"vision_msgs/Point2D", "float64 x\nfloat64 y\n"},
    {"geometry_msgs/PoseWithCovariance", "geometry_msgs/Pose pose\nfloat64[36] covariance\n"},
    {"geometry_msgs/Pose", "geometry_msgs/Point position\ngeometry_msgs/Quaternion orientation\n"},
    {"geometry_msgs/Point", "float64 x\nfloat64 y\nfloat64 z\n"},
    {"geometry_msgs/Quaternion", "float64 x 0\nfloat64 y 0\nfloat64 z 0\nfloat64 w 1\n"},
});

/// "sensor_msgs/Image"
std::string short_name(const TypeInfo& type) {
  return std::string(type.name).erase(type.name.find("/msg"), 4);
}

/// Adds the type of this name, unless it is primitive or there already, and then those in it.
void collect(std::string_view name, std::vector<const Definition*>& found) {
  const auto* definition = std::ranges::find(definitions, name, &Definition::name);
  if (definition == definitions.end() || std::ranges::count(found, definition) > 0) return;
  found.push_back(definition);
  for (std::string_view rest = definition->fields; !rest.empty();) {
    collect(rest.substr(0, rest.find_first_of(" [")), found);
    rest.remove_prefix(rest.find('\n') + 1);
  }
}

}  // namespace

const TypeInfo& info(Type type) { return types.at(static_cast<std::size_t>(type)); }

std::optional<Type> find_type(std::string_view name) {
  for (std::size_t index = 0; index < types.size(); ++index) {
    const TypeInfo& type = types[index];
    if (name == type.name || name == type.dds_name || name == short_name(type)) {
      return static_cast<Type>(index);
    }
  }
  return {};
}

std::string schema(Type type) {
  std::vector<const Definition*> found;
  collect(short_name(info(type)), found);
  std::string text;
  for (const Definition* definition : found) {
    if (!text.empty()) text.append(80, '=').append("\nMSG: ").append(definition->name) += '\n';
    text += definition->fields;
  }
  return text;
}

}  // namespace tensorbus::ros
