#pragma once

#include <optional>
#include <span>
#include <vector>

#include "tensorbus/server.hpp"

namespace tensorbus::detail {

inline bool takes_frames(const ServerOptions& options) {
  return options.preprocess || options.resize;
}

/// An input of the model that is an image, as its declaration and the options describe it.
struct ImageInput {
  std::size_t port = 0;
  vision::Layout layout = vision::Layout::nchw;
  bool has_batch_axis = true;
  std::int64_t channels = 3;
  /// An extent of 0 follows the frame.
  vision::Size size;

  /// Its shape in a batch of one, for a frame of that size.
  Dims shape_for(vision::Size frame) const;
  /// The width and height in one of its shapes.
  vision::Size size_in(const Dims& shape) const;
};

/// No value if its shape is not an image's.
std::optional<ImageInput> as_image(std::span<const Port> ports, std::size_t port,
                                   std::optional<vision::Layout> layout);

/// The inputs that take frames. `ports` marks as optional those that no topic need feed.
/// Throws `ArgumentError` if there is none, or if one cannot take what the options ask for.
std::vector<ImageInput> find_images(std::span<const Port> ports, const ServerOptions& options);

}  // namespace tensorbus::detail
