// The compiled part of `tensorbus.vision`, which allocates the results and documents the calls.

#include "tensorbus/vision.hpp"

#include <array>
#include <bit>
#include <climits>

#include "gil.hpp"
#include "model_support.hpp"
#include "module.hpp"
#include "support.hpp"
#include "tensorbus/memory.hpp"
#include "vision/encodings.hpp"

namespace tensorbus::python {
namespace {

using namespace vision;

int to_int(nb::handle number, const char* what) {
  const std::int64_t value = to_integer(number, what);
  if (value < INT_MIN || value > INT_MAX) fail<ArgumentError>(what, " is out of range: ", value);
  return static_cast<int>(value);
}

double to_real(nb::handle number, const char* what) {
  double value = 0;
  if (nb::try_cast(number, value)) return value;
  fail<TypeError>(what, " must be a number, not ", class_name(number));
}

bool to_switch(nb::handle value, const char* what) {
  if (PyBool_Check(value.ptr()) || class_name(value).starts_with("numpy.bool")) {
    return PyObject_IsTrue(value.ptr()) == 1;
  }
  fail<TypeError>(what, " must be True or False, not ", describe(value));
}

template <std::size_t Count>
std::array<int, Count> to_ints(nb::handle numbers, const char* what) {
  if (to_dims(numbers, what).size() != Count) {
    fail<ArgumentError>(what, " must be ", Count == 2 ? "(width, height)" : "(x, y, width, height)",
                        ", not ", describe(numbers));
  }
  std::array<int, Count> values{};
  for (std::size_t index = 0; index < Count; ++index) values[index] = to_int(numbers[index], what);
  return values;
}

Size to_size(nb::handle size, const char* what) {
  return std::bit_cast<Size>(to_ints<2>(size, what));
}
Rect to_rect(nb::handle rect, const char* what) {
  return std::bit_cast<Rect>(to_ints<4>(rect, what));
}

Geometry to_geometry(nb::handle geometry) {
  return {to_size(geometry.attr("frame"), "frame"), to_size(geometry.attr("input"), "input"),
          to_rect(geometry.attr("source"), "source"), to_rect(geometry.attr("target"), "target")};
}

/// `names` are in the order of the enumerators.
template <class Enum>
Enum to_choice(nb::handle name, const char* what, std::initializer_list<std::string_view> names) {
  const std::string_view text = to_text(name, what);
  const auto* found = std::ranges::find(names, text);
  if (found != names.end()) return static_cast<Enum>(found - names.begin());
  std::string all;
  for (const std::string_view known : names) all += detail::concat(all.empty() ? "" : ", ", known);
  fail<ArgumentError>(what, " must be one of ", all, "; not ", detail::quote(text));
}

Layout to_layout(nb::handle name) { return to_choice<Layout>(name, "layout", {"nchw", "nhwc"}); }

PixelFormat to_format(nb::handle name) {
  if (const auto format = pixel_format_named(to_text(name, "format"))) return *format;
  fail<ArgumentError>(
      "format must be one of rgb8, bgr8, rgba8, bgra8, mono8, nv12, yuyv, uyvy; not ",
      describe(name));
}

/// The format of a message's frame: its name, if that is one, or else what the caller gave.
nb::object format_in_message(nb::handle name, nb::handle given) {
  const auto named = format_of_frame_named(to_text(name, "name"));
  if (named && !given.is_none() && to_format(given) != named) {
    fail<ArgumentError>("format is ", describe(given), ", but the message names its frame ",
                        describe(name), ". To overrule that, pass its tensor");
  }
  return nb::borrow(named ? name : given);
}

/// One call's stream, and the results that are valid on it afterwards.
class Call {
 public:
  Call(nb::handle source, nb::handle stream) {
    const Device device = to_device(source.attr("device"));
    named_ = to_stream(stream, device);
    if (!device.is_cpu()) used_ = named_.on(device);
  }

  Tensor tensor(nb::handle array) const { return to_tensor(array, used_ ? used_ : named_); }

  template <class Work>
  void run(std::initializer_list<nb::handle> results, Work work) const {
    {
      const WithoutGil released;
      work(named_);
    }
    if (!used_) return;
    for (const nb::handle result : results) set_writer(result, used_);
  }

 private:
  Stream named_;
  Stream used_;
};

nb::tuple run_preprocess(nb::handle input, nb::handle frame, nb::handle format, nb::handle yuv,
                         nb::handle crop, nb::handle fit, nb::handle crop_fraction, nb::handle pad,
                         nb::handle filter, nb::handle normalize, nb::handle to_bgr,
                         nb::handle layout, nb::handle threads, nb::handle stream) {
  const int grey = to_int(pad, "pad");
  if (grey < 0 || grey > 255) fail<ArgumentError>("pad must be from 0 to 255, not ", grey);
  PreprocessOptions options{
      .yuv = to_choice<YuvMatrix>(yuv, "yuv", {"bt601", "bt709", "bt601_full", "bt709_full"}),
      .fit = to_choice<Fit>(fit, "fit", {"stretch", "letterbox", "center_crop"}),
      .crop_fraction = to_real(crop_fraction, "crop_fraction"),
      .pad = static_cast<std::uint8_t>(grey),
      .filter = to_choice<Filter>(filter, "filter", {"antialias", "bilinear", "nearest"}),
      .to_bgr = to_switch(to_bgr, "to_bgr"),
      .threads = to_int(threads, "threads")};
  if (!format.is_none()) options.format = to_format(format);
  if (!crop.is_none()) options.crop = to_rect(crop, "crop");
  if (!normalize.is_none())
    options.normalize = Normalization::parse(to_text(normalize, "normalize"));
  if (!layout.is_none()) options.layout = to_layout(layout);

  const Call call(frame, stream);
  const Tensor from = call.tensor(frame);
  const Tensor to = call.tensor(input);
  Geometry geometry;
  call.run({input}, [&](const Stream& on) { geometry = preprocess(to, from, options, on); });
  const auto size = [](Size of) { return nb::make_tuple(of.width, of.height); };
  const auto rect = [](Rect of) { return nb::make_tuple(of.x, of.y, of.width, of.height); };
  return nb::make_tuple(size(geometry.frame), size(geometry.input), rect(geometry.source),
                        rect(geometry.target));
}

void run_top_k(nb::handle scores, nb::handle labels, nb::handle logits, nb::handle softmax,
               nb::handle stream) {
  const bool as_shares = to_switch(softmax, "softmax");
  const Call call(logits, stream);
  const std::array tensors{call.tensor(scores), call.tensor(labels), call.tensor(logits)};
  call.run({scores, labels},
           [&](const Stream& on) { top_k(tensors[0], tensors[1], tensors[2], as_shares, on); });
}

void run_argmax(nb::handle mask, nb::handle logits, nb::handle geometry, nb::handle layout,
                nb::handle outside, nb::handle stream) {
  ArgmaxOptions options{.layout = to_layout(layout), .outside = to_int(outside, "outside")};
  if (!geometry.is_none()) options.geometry = to_geometry(geometry);
  const Call call(logits, stream);
  const Tensor to = call.tensor(mask);
  const Tensor from = call.tensor(logits);
  call.run({mask}, [&](const Stream& on) { argmax(to, from, options, on); });
}

nb::tuple run_detect(nb::handle output, nb::handle boxes, nb::handle geometry, nb::handle layout,
                     nb::handle min_score, nb::handle iou, nb::handle across_classes,
                     nb::handle most, nb::handle stream) {
  DetectOptions options{.min_score = static_cast<float>(to_real(min_score, "min_score")),
                        .iou = static_cast<float>(to_real(iou, "iou")),
                        .across_classes = to_switch(across_classes, "across_classes")};
  if (!layout.is_none()) options.layout = box_layout_named(to_text(layout, "layout"));
  const Geometry placed = to_geometry(geometry);
  const int room = to_int(most, "max_detections");
  if (room < 1 || room > max_detections) {
    fail<ArgumentError>("max_detections must be from 1 to ", max_detections, ", not ", room);
  }
  const Call call(output, stream);
  const Tensor first = call.tensor(output);
  const std::optional second = boxes.is_none() ? std::nullopt : std::optional(call.tensor(boxes));
  Detections found;
  call.run({}, [&](const Stream& on) {
    if (on.is_capturing())
      fail<ArgumentError>("detect waits for its count, so it cannot be captured");
    found = {allocate({room, 4}, dtypes::float32), allocate({room}, dtypes::float32),
             allocate({room}, dtypes::int64), allocate({1}, dtypes::int64)};
    Detector detector(options);
    second ? detector.run(found, first, *second, placed, on)
           : detector.run(found, first, placed, on);
    on.synchronize();
  });
  const std::int64_t count = *static_cast<const std::int64_t*>(found.count.data());
  const auto filled = [&](const Tensor& all) { return from_tensor(all.slice(0, 0, count)); };
  return nb::make_tuple(filled(found.boxes), filled(found.scores), filled(found.labels));
}

/// nanobind passes None only to an argument that says so.
template <class... Arguments, class Result>
void define(nb::module_& module, const char* name, Result (*function)(Arguments...)) {
  module.def(name, function, (static_cast<void>(sizeof(Arguments)), nb::arg().none())...);
}

}  // namespace

void bind_vision(nb::module_& module) {
  nb::module_ part = module.def_submodule("_vision");
  define(part, "preprocess", run_preprocess);
  define(part, "top_k", run_top_k);
  define(part, "argmax", run_argmax);
  define(part, "detect", run_detect);
  part.def("to_switch", to_switch, nb::arg().none(), nb::arg());
  define(part, "format_in_message", format_in_message);
}

}  // namespace tensorbus::python
