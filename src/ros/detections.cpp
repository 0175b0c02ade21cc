// vision_msgs/Detection2DArray, as it has been since Humble.

#include <array>

#include "ros/codecs.hpp"

namespace tensorbus::ros {
namespace {

bool has_detections(const Sample& sample) {
  const Tensor* boxes = find_tensor(sample, "boxes");
  if (!boxes || boxes->rank() != 2) return false;
  const std::int64_t count = boxes->shape()[0];
  const auto has = [&](std::string_view name, DType dtype, const Dims& shape) {
    const Tensor* tensor = find_tensor(sample, name);
    return tensor && tensor->dtype() == dtype && tensor->shape() == shape;
  };
  return has("boxes", dtypes::float32, {count, 4}) && has("scores", dtypes::float32, {count}) &&
         has("labels", dtypes::int64, {count});
}

template <class T>
const T* values_of(const Sample& sample, std::string_view name) {
  return static_cast<const T*>(find_tensor(sample, name)->data());
}

/// A `PoseWithCovariance` as ROS 2 constructs it: at the origin, not rotated.
void write_default_pose(CdrWriter& out) {
  for (const double value : {0, 0, 0, 0, 0, 0, 1}) out.put<double>(value);
  static constexpr std::array<std::byte, 36 * sizeof(double)> covariance{};
  out.raw(covariance);
}

}  // namespace

void write_detections(CdrWriter& out, const Sample& sample) {
  if (!has_detections(sample)) {
    refuse(Type::detections, "'boxes' float32 [N, 4], 'scores' float32 [N] and 'labels' int64 [N]",
           sample);
  }
  const auto* boxes = values_of<float>(sample, "boxes");
  const auto* scores = values_of<float>(sample, "scores");
  const auto* labels = values_of<std::int64_t>(sample, "labels");
  const std::int64_t count = find_tensor(sample, "labels")->size();
  write_header(out, sample);
  out.put<std::uint32_t>(count);
  for (std::int64_t index = 0; index < count; ++index) {
    write_header(out, sample);
    out.put<std::uint32_t>(1);  // One hypothesis.
    out.string(std::to_string(labels[index]));
    out.put<double>(scores[index]);
    write_default_pose(out);

    const float* box = boxes + 4 * index;
    const double left = box[0];
    const double top = box[1];
    out.put<double>((left + box[2]) / 2);
    out.put<double>((top + box[3]) / 2);
    out.put<double>(0);  // theta
    out.put<double>(box[2] - left);
    out.put<double>(box[3] - top);
    out.string("");  // id, which is for trackers.
  }
}

bool looks_like_detections(const Sample& sample) {
  return sample.tensors.size() == 3 && has_detections(sample);
}

}  // namespace tensorbus::ros
