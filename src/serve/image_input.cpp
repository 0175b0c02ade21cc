#include "serve/image_input.hpp"

#include <algorithm>
#include <array>

#include "serve/port_names.hpp"
#include "tensor/text.hpp"
#include "tensorbus/error.hpp"
#include "tensorbus/memory.hpp"

namespace tensorbus::detail {
namespace {

using vision::Layout;

constexpr std::int64_t longest_side = 16384;

bool is_channels(std::int64_t extent) { return extent == 1 || extent == 3; }

void set_size(ImageInput& image, const Port& port, vision::Size asked) {
  const auto [width, height] = asked;
  if (std::min(width, height) < 1 || std::max(width, height) > longest_side) {
    fail<ArgumentError>("cannot resize to ", width, 'x', height, ": a side must be from 1 to ",
                        longest_side);
  }
  const auto allows = [](int declared, int extent) { return declared == 0 || declared == extent; };
  if (!allows(image.size.width, width) || !allows(image.size.height, height)) {
    fail<ArgumentError>("cannot resize to a width of ", width, " and a height of ", height,
                        ": the input ", quote(port.name), " is ", port);
  }
  image.size = asked;
}

/// What cannot work for any frame should stop the start, and not each message.
void rehearse(ImageInput image, const Port& port, vision::PreprocessOptions options) {
  const std::array<std::uint8_t, 12> pixels{};
  image.size = {};
  options.format.reset();
  options.crop.reset();
  options.layout = image.layout;
  try {
    vision::preprocess(allocate(image.shape_for({4, 4}), port.dtype),
                       Tensor(TensorView(pixels.data(), {2, 2, 3}, dtypes::uint8)), options);
  } catch (const ArgumentError& error) {
    fail<ArgumentError>("cannot make the input ", quote(port.name), " (", port,
                        ") from frames: ", error.what());
  }
}

std::vector<ImageInput> guess_images(std::span<const Port> ports, std::optional<Layout> layout) {
  std::vector<ImageInput> images;
  std::string declared;
  for (std::size_t port = 0; port < ports.size(); ++port) {
    if (ports[port].optional) continue;
    declared += concat(declared.empty() ? "" : ", ", quote(ports[port].name), ' ', ports[port]);
    if (const auto image = as_image(ports, port, layout)) images.push_back(*image);
  }
  if (images.empty()) {
    fail<ArgumentError>("no input of the model is an image, with 1 or 3 channels: it has ",
                        declared.empty() ? "none" : declared);
  }
  // [1, 10, 64] is a grey image only if there is no better one.
  const auto has_four_axes = [&](const ImageInput& image) {
    return image.has_batch_axis && ports[image.port].shape;
  };
  if (std::ranges::any_of(images, has_four_axes)) std::erase_if(images, std::not_fn(has_four_axes));
  return images;
}

}  // namespace

Dims ImageInput::shape_for(vision::Size frame) const {
  const std::int64_t width = size.width > 0 ? size.width : frame.width;
  const std::int64_t height = size.height > 0 ? size.height : frame.height;
  const Dims shape =
      layout == Layout::nchw ? Dims{1, channels, height, width} : Dims{1, height, width, channels};
  return std::span(shape.data(), shape.size()).last(has_batch_axis ? 4 : 3);
}

vision::Size ImageInput::size_in(const Dims& shape) const {
  const std::size_t width_axis = shape.size() - (layout == Layout::nchw ? 1 : 2);
  const auto extent = [&](std::size_t axis) {
    return static_cast<int>(std::clamp<std::int64_t>(shape[axis], 0, INT32_MAX));
  };
  return {extent(width_axis), extent(width_axis - 1)};
}

std::optional<ImageInput> as_image(std::span<const Port> ports, std::size_t port,
                                   std::optional<Layout> layout) {
  const Dims shape = ports[port].shape.value_or(Dims{-1, -1, -1, -1});
  if (shape.size() != 3 && shape.size() != 4) return {};
  const std::int64_t first = shape[shape.size() - 3];
  const std::int64_t last = shape[shape.size() - 1];
  // Exporters that leave the channels open, as Hugging Face's does, put them first.
  if (!layout) layout = !is_channels(first) && is_channels(last) ? Layout::nhwc : Layout::nchw;
  const std::int64_t channels = layout == Layout::nchw ? first : last;
  if (channels >= 0 && !is_channels(channels)) return {};
  ImageInput image{port, *layout, shape.size() == 4, channels < 0 ? 3 : channels};
  image.size = image.size_in(shape);
  return image;
}

std::vector<ImageInput> find_images(std::span<const Port> ports, const ServerOptions& options) {
  const vision::PreprocessOptions how = options.preprocess.value_or(vision::PreprocessOptions());
  std::vector<ImageInput> images;
  for (const std::string& name : options.images) {
    const std::size_t port = port_named(ports, name, "input");
    const auto image = as_image(ports, port, how.layout);
    if (!image) {
      fail<ArgumentError>("the input ", quote(name), " is ", ports[port],
                          ", and not an image with 1 or 3 channels");
    }
    images.push_back(*image);
  }
  if (images.empty()) images = guess_images(ports, how.layout);
  for (ImageInput& image : images) {
    const Port& port = ports[image.port];
    if (options.resize) set_size(image, port, *options.resize);
    if (how.fit != vision::Fit::stretch && (image.size.width == 0 || image.size.height == 0)) {
      fail<ArgumentError>(
          "a letterbox or a centre crop needs a size in the option resize, since the input ",
          quote(port.name), " is ", port);
    }
    rehearse(image, port, how);
  }
  return images;
}

}  // namespace tensorbus::detail
