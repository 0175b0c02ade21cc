#include "vision/preprocess.hpp"

#include <cmath>

#include "vision/frame.hpp"
#include "vision/geometry.hpp"
#include "vision/host.hpp"
#include "vision/operands.hpp"

namespace tensorbus::vision {
namespace {

static_assert(static_cast<int>(Filter::antialias) == TENSORBUS_ANTIALIAS &&
              static_cast<int>(Filter::bilinear) == TENSORBUS_BILINEAR &&
              static_cast<int>(Filter::nearest) == TENSORBUS_NEAREST);

/// The input as [channel, y, x].
Tensor as_planes(const Tensor& input, std::optional<Layout> layout) {
  Tensor image = without_batch(input, 3);
  const Dims& shape = image.shape();
  if (image.rank() == 2) {
    return image.as_strided({1, shape[0], shape[1]}, {0, image.strides()[0], image.strides()[1]});
  }
  const auto has_channels_at = [&](std::size_t axis, Layout meant) {
    return image.rank() == 3 && (shape[axis] == 1 || shape[axis] == 3) &&
           layout.value_or(meant) == meant;
  };
  const bool first = has_channels_at(0, Layout::nchw);
  const bool last = has_channels_at(2, Layout::nhwc);
  if (first && last) refuse("the input ", input, " could be nchw or nhwc: name its layout");
  if (first) return image;
  if (last) return image.permute({2, 0, 1});
  refuse("the input must be one image, ",
         !layout                  ? "[C, H, W] or [H, W, C]"
         : layout == Layout::nchw ? "[C, H, W]"
                                  : "[H, W, C]",
         " with 1 or 3 channels, not ", input);
}

void set_normalization(TensorbusPreprocess& job, const PreprocessOptions& options, DType dtype) {
  const auto& [scale, mean, stddev] = options.normalize;
  for (int colour = 0; colour < 3; ++colour) {
    const int channel = options.to_bgr ? 2 - colour : colour;
    const float gain = job.gain[colour] = scale / stddev[channel];
    const float bias = job.bias[colour] = -mean[channel] / stddev[channel];
    if (!std::isfinite(gain) || !std::isfinite(bias)) {
      refuse("a normalisation needs finite numbers, and no deviation of 0");
    }
    if (dtype == dtypes::uint8 && (gain != 1 || bias != 0)) {
      refuse("an input of uint8 takes pixels as they are, and cannot be normalised");
    }
    if (job.channels == 1 && (gain != job.gain[0] || bias != job.bias[0])) {
      refuse("an input with one channel needs one mean and one deviation, not three");
    }
  }
}

}  // namespace

Geometry preprocess_with(const RowKernels& kernels, const Tensor& input, const Tensor& frame,
                         const PreprocessOptions& options, const Stream& stream) {
  const Frame source = read_frame(frame, options.format, options.yuv);
  require_dtype("the input", input,
                {dtypes::float32, dtypes::float16, dtypes::bfloat16, dtypes::uint8});
  Tensor planes = as_planes(input, options.layout);
  const Size size{checked_extent("the input's width", planes.shape()[2], longest_side),
                  checked_extent("the input's height", planes.shape()[1], longest_side)};
  const auto channels = static_cast<int>(planes.shape()[0]);
  if (options.to_bgr) planes = planes.slice(0, channels - 1, -1, -1);
  if (options.threads != 0) checked_extent("threads", options.threads, most_threads);
  const Geometry geometry = place_frame(source.size, size, options);
  const auto [x, y] = axis_maps(geometry);

  TensorbusKernel kernel{.kind = TENSORBUS_PREPROCESS,
                         .preprocess = {.frame = source.pixels,
                                        .x = x,
                                        .y = y,
                                        .filter = static_cast<TensorbusFilter>(options.filter),
                                        .channels = channels,
                                        .pad = static_cast<float>(options.pad)}};
  set_normalization(kernel.preprocess, options, input.dtype());
  Operands operands("the frame", frame, stream);
  operands.use(frame);
  kernel.preprocess.input = operands.write("the input", planes);
  if (operands.are_on_host()) {
    preprocess_on_host(kernel.preprocess, options.threads, kernels);
  } else {
    operands.launch(kernel);
    operands.finish();
  }
  return geometry;
}

Geometry preprocess(const Tensor& input, const Tensor& frame, const PreprocessOptions& options,
                    const Stream& stream) {
  return preprocess_with(fastest_row_kernels(), input, frame, options, stream);
}

}  // namespace tensorbus::vision
