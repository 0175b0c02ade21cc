#include <algorithm>
#include <bit>
#include <cmath>

#include "tensorbus/memory.hpp"
#include "vision/geometry.hpp"
#include "vision/host.hpp"
#include "vision/operands.hpp"

namespace tensorbus::vision {
namespace {

/// A model's outputs, each as [candidate, ...].
struct Candidates {
  Tensor class_scores;
  Tensor places;
  TensorbusScoring scoring;
};

/// Whether `count` is the number of cells in the grids that some YOLO lays over such an input.
bool is_cell_count(std::int64_t count, Size input) {
  for (const int finest : {4, 8}) {
    std::int64_t cells = 0;
    for (int stride = finest; stride <= 64; stride *= 2) {
      cells += std::int64_t{(input.width + stride - 1) / stride} *
               ((input.height + stride - 1) / stride);
      if (stride >= 32 && cells == count) return true;
    }
  }
  return false;
}

/// What an output that matches no YOLO's grids could be; null if it resembles nothing else.
const char* other_readings(std::int64_t rows, std::int64_t columns, Size input) {
  if (columns == 6) return "xyxy, or yolov5 with one class";
  if (columns == 7) return "finished detections, which need no decoding, or yolov5";
  if (rows == 1) return "a classifier's, which needs top-k, or one box of yolov5";
  return is_cell_count(rows, input) ? "yolov5, or yolov8 transposed" : nullptr;
}

BoxLayout guess_layout(const Tensor& output, Size input) {
  const std::int64_t rows = output.shape()[0];
  const std::int64_t columns = output.shape()[1];
  const bool fits_v8 = is_cell_count(columns, input);
  const bool fits_v5 = rows % 3 == 0 && is_cell_count(rows / 3, input);
  if (fits_v8 != fits_v5) return fits_v8 ? BoxLayout::yolov8 : BoxLayout::yolov5;
  const char* doubt =
      fits_v8 || rows == columns ? "yolov5 or yolov8" : other_readings(rows, columns, input);
  if (doubt) refuse("an output of ", output.shape(), " could be ", doubt, ": name its box layout");
  // Candidates outnumber classes, unless there are too few values for a box and its scores.
  const bool is_v8 = rows < columns ? rows >= 5 : columns < 6;
  return is_v8 ? BoxLayout::yolov8 : BoxLayout::yolov5;
}

Tensor one_frame_of(const char* name, const Tensor& output) {
  require_dtype(name, output, float_dtypes);
  Tensor matrix = without_batch(output, 2);
  if (matrix.rank() != 2) refuse(name, " must be a matrix, of one frame, not ", output);
  return matrix;
}

Candidates split(const Tensor& output, BoxLayout layout) {
  if (layout == BoxLayout::detr || layout == BoxLayout::detr_sigmoid) {
    refuse("the box layouts of DETR need two outputs, logits and boxes");
  }
  const bool is_v8 = layout == BoxLayout::yolov8;
  const bool is_v5 = layout == BoxLayout::yolov5;
  const Tensor rows = is_v8 ? output.permute({1, 0}) : output;
  const std::int64_t values = rows.shape()[1];
  const std::int64_t first_class = is_v5 ? 5 : 4;
  if (is_v8 || is_v5 ? values <= first_class : values != 6) {
    refuse("the predictions must be ",
           is_v8   ? "[4 + classes, N] for yolov8"
           : is_v5 ? "[N, 5 + classes] for yolov5"
                   : "[N, 6] for xyxy",
           ", not ", output.shape());
  }
  return {rows.slice(1, first_class, values), rows,
          is_v8   ? TENSORBUS_BEST_CLASS
          : is_v5 ? TENSORBUS_TIMES_OBJECTNESS
                  : TENSORBUS_SCORE_AND_LABEL};
}

void describe_result(TensorbusDetect& job, const Detections& result, Operands& operands) {
  require_dtype("the boxes", result.boxes, {dtypes::float32});
  require_dtype("the scores", result.scores, {dtypes::float32});
  require_dtype("the labels", result.labels, {dtypes::int64});
  require_dtype("the count", result.count, {dtypes::int64});
  const Tensor boxes = without_batch(result.boxes, 2);
  const Tensor scores = without_batch(result.scores, 1);
  const Tensor labels = without_batch(result.labels, 1);
  const std::int64_t room = scores.size();
  if (boxes.shape() != Dims{room, 4} || scores.rank() != 1 || labels.shape() != scores.shape() ||
      result.count.size() != 1) {
    refuse("detections need boxes [M, 4], scores [M], labels [M] and one count, not ",
           result.boxes.shape(), ", ", result.scores.shape(), ", ", result.labels.shape(), " and ",
           result.count.shape());
  }
  job.capacity = checked_extent("the room for detections", room, max_detections);
  job.boxes = operands.write("the boxes", boxes);
  job.scores = operands.write("the scores", scores);
  job.labels = operands.write("the labels", labels);
  job.count = operands.write("the count", without_batch(result.count, 1));
}

/// What has become too small is kept, since a graph may still point at it.
void lend_scratch(TensorbusDetect& job, std::vector<Tensor>& scratch, Operands& operands) {
  const Device device = operands.stream().device();
  const std::size_t room = std::bit_ceil(static_cast<std::size_t>(job.candidates));
  const auto bytes = static_cast<std::int64_t>(room * (sizeof *job.scored + sizeof *job.alive));
  auto found = std::ranges::find_if(scratch, [&](const Tensor& tensor) {
    return tensor.device() == device && tensor.size() >= bytes;
  });
  if (found == scratch.end()) {
    found = scratch.insert(found, allocate({bytes}, dtypes::uint8, device, operands.stream()));
  }
  operands.use(*found);
  job.scored = static_cast<TensorbusCandidate*>(found->mutable_data());
  job.alive = reinterpret_cast<std::int32_t*>(job.scored + room);
}

void detect(const Detections& result, const Candidates& candidates, const Geometry& geometry,
            const DetectOptions& options, std::vector<Tensor>& scratch, const Stream& stream) {
  const auto [x, y] = axis_maps(geometry);
  const Dims& shape = candidates.class_scores.shape();
  const bool has_no_object = candidates.scoring == TENSORBUS_SOFTMAX;
  const bool in_fractions = has_no_object || candidates.scoring == TENSORBUS_SIGMOID;
  if (shape[0] > 0) checked_extent("the number of candidates", shape[0], most_items);
  TensorbusKernel kernel{
      .kind = TENSORBUS_SCORE_BOXES,
      .detect = {.x = x,
                 .y = y,
                 .scoring = candidates.scoring,
                 .candidates = static_cast<std::int32_t>(shape[0]),
                 .classes = checked_extent("the number of classes",
                                           shape[1] - (has_no_object ? 1 : 0), most_items),
                 .across_classes = options.across_classes,
                 .unit = {in_fractions ? static_cast<float>(x.input_size) : 1,
                          in_fractions ? static_cast<float>(y.input_size) : 1},
                 .min_score = options.min_score,
                 .iou = options.iou}};
  TensorbusDetect& job = kernel.detect;
  Operands operands("the model's output", candidates.places, stream);
  job.class_scores = operands.read("the logits", candidates.class_scores);
  job.places = operands.read("the model's output", candidates.places);
  describe_result(job, result, operands);
  if (operands.are_on_host()) return detect_on_host(job);

  lend_scratch(job, scratch, operands);
  operands.launch(kernel);
  kernel.kind = TENSORBUS_SUPPRESS_BOXES;
  operands.launch(kernel);
  operands.finish();
}

}  // namespace

Detector::Detector(const DetectOptions& options) : options_(options) {
  for (const auto& [name, value] :
       {std::pair("min_score", options.min_score), std::pair("iou", options.iou)}) {
    if (std::isnan(value) || value < 0 || value > 1)
      refuse(name, " must be from 0 to 1, not ", value);
  }
}

void Detector::run(const Detections& result, const Tensor& predictions, const Geometry& geometry,
                   const Stream& stream) {
  const Tensor output = one_frame_of("the predictions", predictions);
  axis_maps(geometry);
  const BoxLayout layout =
      options_.layout ? *options_.layout : guess_layout(output, geometry.input);
  detect(result, split(output, layout), geometry, options_, scratch_, stream);
}

void Detector::run(const Detections& result, const Tensor& logits, const Tensor& boxes,
                   const Geometry& geometry, const Stream& stream) {
  const BoxLayout layout = options_.layout.value_or(BoxLayout::detr);
  if (layout != BoxLayout::detr && layout != BoxLayout::detr_sigmoid) {
    refuse("only the box layouts detr and detr_sigmoid take two outputs");
  }
  const Candidates candidates{one_frame_of("the logits", logits), one_frame_of("the boxes", boxes),
                              layout == BoxLayout::detr ? TENSORBUS_SOFTMAX : TENSORBUS_SIGMOID};
  if (candidates.places.shape() != Dims{candidates.class_scores.shape()[0], 4}) {
    refuse("for logits [N, classes] the boxes must be [N, 4]; they are ", logits.shape(), " and ",
           boxes.shape());
  }
  axis_maps(geometry);
  if (!options_.layout && is_cell_count(candidates.places.shape()[0], geometry.input)) {
    refuse("outputs of ", logits.shape(), " and ", boxes.shape(),
           " could be a YOLO's, which must be joined into one, or DETR's: name their box layout");
  }
  detect(result, candidates, geometry, options_, scratch_, stream);
}

}  // namespace tensorbus::vision
