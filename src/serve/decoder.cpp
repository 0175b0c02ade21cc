#include "serve/decoder.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>

#include "tensor/text.hpp"
#include "tensorbus/error.hpp"
#include "tensorbus/memory.hpp"

namespace tensorbus::detail {
namespace {

constexpr std::size_t most_detections = vision::max_detections;
constexpr int longest_side = 1 << 15;

/// For logits with four axes. They are laid out as the input is, unless only the other way gives
/// their grid the input's proportions, as when a model takes a camera's pixels and transposes them.
bool has_classes_last(const Dims& shape, vision::Layout layout, vision::Size input) {
  const auto has_grid_at = [&](std::size_t axis) {
    const std::int64_t skew = shape[axis] * input.width - shape[axis + 1] * input.height;
    return std::abs(skew) < std::max(input.width, input.height);
  };
  return has_grid_at(1) != has_grid_at(2) ? has_grid_at(1) : layout == vision::Layout::nhwc;
}

class TopK final : public Decoder {
 public:
  TopK(const ServerOptions& options, const Context& context)
      : k_(*options.top_k), softmax_(options.softmax), image_(context.image) {
    if (k_ == 0) fail<ArgumentError>("top-k needs a k of at least 1");
  }

  std::span<const std::string> names() const override { return names_; }

  void arrange(Task& task, const Room& room) const override {
    Tensor& logits = task.sources[0];
    if (logits.rank() == 4) logits = without_cells(logits, task.geometry.input);
    if (logits.rank() > 1 && logits.shape()[0] == 1) logits = logits.select(0, 0);
    if (logits.rank() == 0) fail<ArgumentError>("top-k needs an axis of classes, but got a scalar");
    Dims shape = logits.shape();
    std::int64_t& classes = shape[shape.size() - 1];
    classes = static_cast<std::int64_t>(std::min<std::size_t>(k_, classes));
    task.results.push_back(room(shape, dtypes::float32));
    task.results.push_back(room(shape, dtypes::int64));
  }

  void queue(const Task& task, const Stream& stream) override {
    vision::top_k(task.results[0], task.results[1], task.sources[0], softmax_, stream);
  }

 private:
  /// Networks that end in a pooling, as SqueezeNet does, leave a grid of one cell.
  Tensor without_cells(const Tensor& logits, vision::Size input) const {
    const Dims& shape = logits.shape();
    if (shape[2] == 1 && shape[3] == 1) return logits.select(3, 0).select(2, 0);
    if (shape[1] == 1 && shape[2] == 1) return logits.select(1, 0).select(1, 0);
    if (image_ && !has_classes_last(shape, image_->layout, input)) {
      fail<ArgumentError>("top-k needs logits [batch, classes], but got ", shape,
                          ". For the best class of each pixel, use argmax");
    }
    return logits;
  }

  std::array<std::string, 2> names_{"scores", "labels"};
  std::size_t k_;
  bool softmax_;
  std::optional<ImageInput> image_;
};

class Argmax final : public Decoder {
 public:
  explicit Argmax(const Context& context) : context_(context) {}

  std::span<const std::string> names() const override { return {&name_, 1}; }

  void arrange(Task& task, const Room& room) const override {
    Tensor& logits = task.sources[0];
    if (logits.rank() != 3 && logits.rank() != 4) {
      fail<ArgumentError>("argmax needs logits [batch, classes, H, W], but got ", logits.shape(),
                          ". For a classifier's best label, use top-k with a k of 1");
    }
    // A model that takes its channels last may still give [1, H, W] for one class.
    if (logits.rank() == 3 && logits.shape()[0] == 1) {
      logits = logits.reshape({1, 1, logits.shape()[1], logits.shape()[2]});
    } else {
      if (logits.rank() == 3) {
        logits = logits.reshape({1, logits.shape()[0], logits.shape()[1], logits.shape()[2]});
      }
      if (context_.image &&
          has_classes_last(logits.shape(), context_.image->layout, task.geometry.input)) {
        logits = logits.permute({0, 3, 1, 2});
      }
    }
    const vision::Size frame = task.geometry.frame;
    const Dims& cells = logits.shape();
    const Dims shape = context_.takes_frames ? Dims{cells[0], frame.height, frame.width}
                                             : Dims{cells[0], cells[2], cells[3]};
    task.results.push_back(room(shape, cells[1] <= 256 ? dtypes::uint8 : dtypes::int32));
  }

  void queue(const Task& task, const Stream& stream) override {
    vision::ArgmaxOptions options;
    if (context_.takes_frames) options.geometry = task.geometry;
    const Tensor& logits = task.sources[0];
    for (std::int64_t row = 0; row < logits.shape()[0]; ++row) {
      vision::argmax(task.results[0].select(0, row), logits.select(0, row), options, stream);
    }
  }

  void finish(Task& task) const override {
    Tensor& masks = task.results[0];
    if (masks.shape()[0] == 1) masks = masks.select(0, 0);
  }

 private:
  std::string name_ = "mask";
  Context context_;
};

class Boxes final : public Decoder {
 public:
  Boxes(const ServerOptions& options, const Context& context)
      : detector_(*options.nms),
        most_(static_cast<std::int64_t>(options.max_detections)),
        has_mask_(context.has_mask) {
    if (options.max_detections == 0 || options.max_detections > most_detections) {
      fail<ArgumentError>("the most detections must be from 1 to ", most_detections, ", not ",
                          options.max_detections);
    }
  }

  std::span<const std::string> names() const override { return names_; }

  void arrange(Task& task, const Room& room) const override {
    task.results.push_back(room({most_, 4}, dtypes::float32));
    task.results.push_back(room({most_}, dtypes::float32));
    task.results.push_back(room({most_}, dtypes::int64));
    if (!task.count) task.count = allocate({1}, dtypes::int64);
  }

  void queue(const Task& task, const Stream& stream) override {
    const vision::Detections found{task.results[0], task.results[1], task.results[2], *task.count};
    const bool has_two = task.sources.size() == 2;
    const vision::Geometry geometry = place(task.geometry, has_two);
    if (!has_two) return detector_.run(found, task.sources[0], geometry, stream);
    detector_.run(found, task.sources[0], task.sources[1], geometry, stream);
  }

  void finish(Task& task) const override {
    const std::int64_t count = *static_cast<const std::int64_t*>(task.count->data());
    for (Tensor& result : task.results) result = result.slice(0, 0, count);
  }

 private:
  vision::Geometry place(vision::Geometry geometry, bool in_fractions) const {
    if (geometry.input.width == 0) {
      // The model takes no image, so its boxes keep their own unit.
      const int side = in_fractions ? 1 : longest_side;
      return unchanged({side, side});
    }
    const vision::Rect target = geometry.target;
    const bool is_padded =
        target.width <= geometry.input.width && target.height <= geometry.input.height;
    if (in_fractions && has_mask_ && is_padded) {
      // DETR's fractions are of the part that its mask marks.
      geometry.input = {target.width, target.height};
      geometry.target = {0, 0, target.width, target.height};
    }
    return geometry;
  }

  std::array<std::string, 3> names_{"boxes", "scores", "labels"};
  vision::Detector detector_;
  std::int64_t most_;
  bool has_mask_;
};

}  // namespace

std::unique_ptr<Decoder> Decoder::make(const ServerOptions& options, const Context& context) {
  if (options.top_k) return std::make_unique<TopK>(options, context);
  if (options.argmax) return std::make_unique<Argmax>(context);
  if (options.nms) return std::make_unique<Boxes>(options, context);
  return nullptr;
}

}  // namespace tensorbus::detail
