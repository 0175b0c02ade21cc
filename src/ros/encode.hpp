#pragma once

// From tensors to a serialised ROS 2 message (XCDR1).

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "ros/cdr_writer.hpp"
#include "ros/types.hpp"
#include "tensorbus/publisher.hpp"

namespace tensorbus::ros {

/// What is encoded. The tensors are contiguous and on the host: subscribe with `Device::cpu()`.
struct Sample {
  Sample() = default;
  explicit Sample(const Message& message);

  std::vector<NamedTensor> tensors;
  std::int64_t stamp_ns = 0;
  std::string frame_id;
  std::uint64_t sequence = 0;
};

struct EncodeOptions {
  /// Colour images that are not named as an encoding are BGR, not RGB.
  bool bgr = false;
  /// Pads the message to a multiple of four bytes, and says so in its encapsulation, as RTPS wants.
  bool padded = false;
  /// The byte order of the fields. Pixels, points and tensors' data are always little-endian.
  bool big_endian = false;
};

/// Copies no payload, but for a point cloud of several tensors, which is interleaved here.
/// Throws `EncodeError`, saying what the type takes.
Encoded encode(Type type, const Sample& sample, const EncodeOptions& options = {});

/// The type that a ROS user would expect: `image`, `point_cloud`, `detections`, or else `tensors`.
/// `encode` takes the sample as that type.
Type natural_type(const Sample& sample);
Type natural_type(std::span<const TensorSpec> tensors);

}  // namespace tensorbus::ros
