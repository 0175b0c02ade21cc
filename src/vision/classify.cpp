#include <algorithm>

#include "vision/geometry.hpp"
#include "vision/host.hpp"
#include "vision/operands.hpp"

namespace tensorbus::vision {
namespace {

/// The GPU reads a row once for each place.
constexpr int largest_k = 1024;

bool have_same_rows(const Tensor& a, const Tensor& b) {
  const Dims one = without_batch(a, 1).shape();
  const Dims other = without_batch(b, 1).shape();
  return !one.empty() && one.size() == other.size() &&
         std::equal(one.begin(), one.end() - 1, other.begin());
}

std::int64_t last_extent(const Tensor& tensor) { return tensor.shape()[tensor.rank() - 1]; }

}  // namespace

void top_k(const Tensor& scores, const Tensor& labels, const Tensor& logits, bool softmax,
           const Stream& stream) {
  require_dtype("the logits", logits, float_dtypes);
  require_dtype("the scores", scores, {dtypes::float32});
  require_dtype("the labels", labels, {dtypes::int64});
  if (!have_same_rows(logits, scores) || !have_same_rows(logits, labels) ||
      last_extent(scores) != last_extent(labels)) {
    refuse("for logits [..., classes], scores and labels must be [..., k]; they are ",
           logits.shape(), ", ", scores.shape(), " and ", labels.shape());
  }
  const int classes = checked_extent("the number of classes", last_extent(logits), most_items);
  const int k = checked_extent("k", last_extent(scores), std::min(classes, largest_k));
  const std::int64_t rows = logits.size() / classes;
  if (rows > 0) checked_extent("the number of rows", rows, most_items);

  Operands operands("the logits", logits, stream);
  const TensorbusKernel kernel{
      .kind = TENSORBUS_TOP_K,
      .top_k = {.logits = operands.read("the logits", logits.reshape({rows, classes})),
                .scores = operands.write("the scores", scores.reshape({rows, k})),
                .labels = operands.write("the labels", labels.reshape({rows, k})),
                .rows = static_cast<std::int32_t>(rows),
                .classes = classes,
                .k = k,
                .softmax = softmax}};
  if (operands.are_on_host()) return top_k_on_host(kernel.top_k);
  operands.launch(kernel);
  operands.finish();
}

void argmax(const Tensor& mask, const Tensor& logits, const ArgmaxOptions& options,
            const Stream& stream) {
  require_dtype("the logits", logits, float_dtypes);
  require_dtype("the mask", mask, {dtypes::uint8, dtypes::int32, dtypes::int64});
  const bool is_nchw = options.layout == Layout::nchw;
  Tensor cells = without_batch(logits, 3);
  if (cells.rank() != 3) {
    refuse("the logits must be one image, ", is_nchw ? "[classes, H, W]" : "[H, W, classes]",
           ", not ", logits);
  }
  if (!is_nchw) cells = cells.permute({2, 0, 1});
  const int classes = checked_extent("the number of classes", cells.shape()[0], most_items);
  const Size grid{checked_extent("the logits' width", cells.shape()[2], longest_side),
                  checked_extent("the logits' height", cells.shape()[1], longest_side)};
  const Geometry geometry = options.geometry ? *options.geometry : place_frame(grid, grid, {});
  const auto [x, y] = axis_maps(geometry);
  const Tensor pixels = without_batch(mask, 2);
  if (const Dims wanted{geometry.frame.height, geometry.frame.width}; pixels.shape() != wanted) {
    refuse("the mask must be ", wanted, ", as the ", options.geometry ? "frame" : "logits",
           ", not ", mask);
  }
  if (mask.dtype() == dtypes::uint8) {
    if (classes > 256) refuse("a mask of uint8 cannot hold ", classes, " classes: use int32");
    if (options.outside < 0 || options.outside > 255) {
      refuse("a mask of uint8 cannot hold the label ", options.outside, " for what is outside");
    }
  }

  Operands operands("the logits", logits, stream);
  const TensorbusKernel kernel{.kind = TENSORBUS_ARGMAX,
                               .argmax = {.logits = operands.read("the logits", cells),
                                          .mask = operands.write("the mask", pixels),
                                          .x = x,
                                          .y = y,
                                          .classes = classes,
                                          .cells_across = grid.width,
                                          .cells_down = grid.height,
                                          .width = geometry.frame.width,
                                          .height = geometry.frame.height,
                                          .outside = options.outside}};
  if (operands.are_on_host()) return argmax_on_host(kernel.argmax);
  operands.launch(kernel);
  operands.finish();
}

}  // namespace tensorbus::vision
