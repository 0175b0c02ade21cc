#pragma once

// From a camera's pixels to a model's input, and from its outputs to labels, masks and boxes.
//
// The work is done where the source lies. On the host it has finished when the call returns. On a
// GPU it is only queued on `stream`, and can be captured in a CUDA graph; results may then lie on
// that GPU or in tensorbus's host memory (`allocate`, a loan), which the GPU writes directly.
// Tensors may have any strides, and a batch axis of length 1 in front. Nothing is allocated in the
// steady state. A wrong call throws `ArgumentError`, before anything is written.

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "tensorbus/export.hpp"
#include "tensorbus/stream.hpp"
#include "tensorbus/tensor.hpp"

namespace tensorbus::vision {

struct Size {
  int width = 0;
  int height = 0;
  friend bool operator==(const Size&, const Size&) = default;
};

struct Rect {
  int x = 0;
  int y = 0;
  int width = 0;
  int height = 0;
  friend bool operator==(const Rect&, const Rect&) = default;
};

/// Where a frame went in a model's input: `source`, a part of the frame, was scaled onto `target`,
/// which is smaller than the input for a letterbox, and larger for a centre crop.
struct Geometry {
  Size frame;
  Size input;
  Rect source;
  Rect target;
  friend bool operator==(const Geometry&, const Geometry&) = default;
};

/// All are uint8. NV12 is [H * 3 / 2, W], YUYV and UYVY are [H, W, 2], grey is [H, W] or [H, W, 1].
enum class PixelFormat : std::uint8_t { rgb8, bgr8, rgba8, bgra8, mono8, nv12, yuyv, uyvy };

/// The format of a ROS encoding's name, if it is one of these.
TENSORBUS_API std::optional<PixelFormat> pixel_format_named(std::string_view name);

/// The plain ones have video's limited range, 16 to 235; `bt601_full` is JPEG's.
enum class YuvMatrix : std::uint8_t { bt601, bt709, bt601_full, bt709_full };

enum class Fit : std::uint8_t {
  stretch,
  letterbox,    // Keeps the aspect ratio, and pads both sides.
  center_crop,  // Keeps the aspect ratio, and cuts both sides.
};

enum class Filter : std::uint8_t {
  antialias,  // Bilinear, widened when it shrinks: Pillow's and torchvision's.
  bilinear,   // OpenCV's INTER_LINEAR.
  nearest,    // OpenCV's INTER_NEAREST.
};

enum class Layout : std::uint8_t { nchw, nhwc };

/// value = (pixel * scale - mean) / stddev, for each channel in the model's order.
struct TENSORBUS_API Normalization {
  float scale = 1;
  std::array<float, 3> mean{0, 0, 0};
  std::array<float, 3> stddev{1, 1, 1};

  /// From "imagenet", "unit" (0 to 1), or "MEAN/STD" on that scale, each one number or three:
  /// "0.5/0.5", "0.485,0.456,0.406/0.229,0.224,0.225".
  static Normalization parse(std::string_view text);
};

struct PreprocessOptions {
  /// By default, from the frame's channels: grey, RGB or RGBA. Alpha is ignored.
  std::optional<PixelFormat> format;
  YuvMatrix yuv = YuvMatrix::bt601;
  /// The part of the frame to use.
  std::optional<Rect> crop;
  Fit fit = Fit::stretch;
  /// How much a centre crop keeps: 0.875 is torchvision's Resize(256), CenterCrop(224).
  double crop_fraction = 1;
  /// A letterbox's grey, as a pixel.
  std::uint8_t pad = 114;
  Filter filter = Filter::antialias;
  Normalization normalize;
  /// The model wants blue first.
  bool to_bgr = false;
  /// By default, by which of the input's axes is 1 or 3 long; an error if both are.
  std::optional<Layout> layout;
  /// On the host. By default as many as share a large `copy`.
  int threads = 0;
};

/// The width and height of a frame.
TENSORBUS_API Size frame_size(const TensorView& frame, std::optional<PixelFormat> format = {});

/// Converts, crops, resizes and normalises `frame` into `input`, in one pass. `input` gives the
/// size, the channels (3, or 1 for grey) and the dtype: float32, float16, bfloat16 or uint8.
TENSORBUS_API Geometry preprocess(const Tensor& input, const Tensor& frame,
                                  const PreprocessOptions& options = {}, const Stream& stream = {});

// A model's outputs are float32, float16 or bfloat16. Among equal scores the lower index comes
// first, and a NaN counts as minus infinity.

/// The k best of each row of `logits` [..., classes], best first, into `scores` float32 [..., k]
/// and `labels` int64 [..., k]. With `softmax`, scores are probabilities over the whole row.
TENSORBUS_API void top_k(const Tensor& scores, const Tensor& labels, const Tensor& logits,
                         bool softmax = true, const Stream& stream = {});

struct ArgmaxOptions {
  Layout layout = Layout::nchw;
  /// With one, the mask has the frame's size, and each pixel takes the class of its nearest cell.
  std::optional<Geometry> geometry;
  /// The label of pixels that the model did not see.
  int outside = 0;
};

/// The best class of each cell of `logits` [classes, H, W], into `mask` [H, W]: uint8, int32 or
/// int64. With one class the mask is 1 where the logit is above 0.
TENSORBUS_API void argmax(const Tensor& mask, const Tensor& logits,
                          const ArgmaxOptions& options = {}, const Stream& stream = {});

enum class BoxLayout : std::uint8_t {
  yolov5,        // [N, 5 + classes]: centre and size in the input's pixels, objectness, scores.
  yolov8,        // [4 + classes, N]: the same without objectness.
  xyxy,          // [N, 6]: corners in the input's pixels, score, label. YOLOv10 gives this.
  detr,          // Logits [N, classes + 1], "no object" last; boxes [N, 4] in fractions.
  detr_sigmoid,  // The same with logits [N, classes], as of RT-DETR and Deformable DETR.
};

/// The layout with that name. Throws `ArgumentError`, listing the names.
TENSORBUS_API BoxLayout box_layout_named(std::string_view name);

struct DetectOptions {
  /// By default `detr` for two outputs, and for one whatever its shape says beyond doubt.
  std::optional<BoxLayout> layout;
  /// A candidate needs a higher score than this, for its best class.
  float min_score = 0.25F;
  /// A box goes if it overlaps a better one by more than this. 1 keeps all.
  float iou = 0.45F;
  /// Whether boxes of different classes suppress each other.
  bool across_classes = false;
};

/// The most that `Detections` may have room for.
inline constexpr int max_detections = 1 << 14;

/// Room for up to M detections. The first `count` are filled, best first.
struct Detections {
  Tensor boxes;   // float32 [M, 4]: x1, y1, x2, y2 in the frame's pixels, clipped to what was seen.
  Tensor scores;  // float32 [M]
  Tensor labels;  // int64 [M]
  Tensor count;   // int64, one element.
};

/// Decodes one frame's boxes, and suppresses those that overlap. It owns scratch memory, so it
/// serves one thread at a time, and must outlive a graph that it was captured in.
class TENSORBUS_API Detector {
 public:
  explicit Detector(const DetectOptions& options = {});

  /// For a model with one output, as YOLO.
  void run(const Detections& result, const Tensor& predictions, const Geometry& geometry,
           const Stream& stream = {});
  /// For one with two, as DETR.
  void run(const Detections& result, const Tensor& logits, const Tensor& boxes,
           const Geometry& geometry, const Stream& stream = {});

 private:
  DetectOptions options_;
  std::vector<Tensor> scratch_;
};

}  // namespace tensorbus::vision
