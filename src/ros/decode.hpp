#pragma once

// From a serialised ROS 2 message (XCDR1, either byte order) to tensors.

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "ros/cdr_reader.hpp"
#include "ros/types.hpp"
#include "tensorbus/publisher.hpp"

namespace tensorbus::ros {

/// A checked message. It points into the bytes that it was decoded from, and has copied no payload.
struct Decoded {
  /// The bytes of one tensor, as a strided uint8 view that lists them in the tensor's own order.
  /// Where they are gathered from several places, each view fills one position of axis 2.
  using Source = std::vector<TensorView>;

  std::vector<TensorSpec> specs;
  std::vector<Source> sources;
  std::optional<std::int64_t> stamp_ns;  // ExperimentalTensor has none.
  std::string_view frame_id;
  std::optional<std::uint64_t> sequence;  // Only Tensors has one.

  /// The one copy, into a contiguous host tensor that matches `specs[index]`.
  void copy_to(std::size_t index, const TensorView& destination) const;

  /// Loans, copies and publishes. For a publisher on a GPU it goes through pinned memory, on
  /// `stream`. Throws as `Publisher::loan` does, but `DecodeError` for names that the bus refuses.
  void publish(Publisher& publisher, Timeout timeout = {}, const Stream& stream = {}) const;
};

/// `message` starts with the four bytes of encapsulation, and may lie at any address.
/// Throws `DecodeError`, and nothing else.
Decoded decode(Type type, Bytes message);

struct CompressedImage {
  std::int64_t stamp_ns = 0;
  std::string_view frame_id;
  std::string_view format;  // "jpeg", "bgr8; png compressed bgr8", ...
  Bytes data;
};

/// Throws `DecodeError`.
CompressedImage read_compressed_image(Bytes message);

}  // namespace tensorbus::ros
