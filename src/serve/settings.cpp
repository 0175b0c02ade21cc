#include "serve/settings.hpp"

#include <algorithm>

#include "serve/setting_values.hpp"
#include "tensor/text.hpp"
#include "tensorbus/error.hpp"

namespace tensorbus::detail {
namespace {

using Options = ServerOptions;
using Text = std::string_view;
using vision::Filter;
using vision::Layout;
using vision::YuvMatrix;

constexpr Text topics = "Topics", before = "Before the model", after = "After the model";

vision::PreprocessOptions& frames(Options& options) {
  return options.preprocess ? *options.preprocess : options.preprocess.emplace();
}

vision::DetectOptions& boxes(Options& options) {
  return options.nms ? *options.nms : options.nms.emplace();
}

/// An empty name stands for an empty list.
void add_name(std::vector<std::string>& names, Text name) {
  if (!name.empty()) names.emplace_back(name);
}

constexpr Setting table[] = {
    {"delivery", "latest|lossless", topics,
     "When the queue is full: drop its oldest message (the default), or make the publisher wait",
     [](Options& o, Text text) {
       o.delivery = parse_word<Delivery>(
           text, {{"latest", Delivery::latest}, {"lossless", Delivery::lossless}});
     }},
    {"depth", "N", topics, "How many messages may queue; by default 4",
     [](Options& o, Text text) { o.depth = parse_count(text, 1, limits::depth); }},
    {"memory-limit", "SIZE", topics, "The most that a topic's results may hold, such as 512MiB",
     [](Options& o, Text text) { o.memory_limit = parse_bytes(text); }},
    {"spin", "TIME|inf", topics,
     "Poll this long for the next message before sleeping, which saves the wake-up but takes a "
     "core",
     [](Options& o, Text text) {
       o.spin = text == "inf" ? std::chrono::nanoseconds::max() : parse_time(text);
     }},
    {"match", "exact|TIME", topics,
     "Pair the topics' messages by stamp: equal, or within a time such as 5ms of the first topic's",
     [](Options& o, Text text) { o.match = parse_time(text == "exact" ? "0" : text); }},
    {"batch-wait", "TIME", topics,
     "Run the topics as one batch, and wait this long for the rest of it. Give an --out for each",
     [](Options& o, Text text) { o.batch_wait = parse_time(text); }},

    {"resize", "WxH", before, "Resize frames; by default to the size that the model declares",
     [](Options& o, Text text) { o.resize = parse_size(text); }},
    {"letterbox", "", before, "Keep the aspect ratio, and pad",
     [](Options& o, Text) { frames(o).fit = vision::Fit::letterbox; }, "", "center-crop"},
    {"pad", "GREY", before, "A letterbox's colour; by default 114",
     [](Options& o, Text text) {
       frames(o).pad = static_cast<std::uint8_t>(parse_count(text, 0, 255));
     },
     "letterbox"},
    {"center-crop", "FRACTION", before,
     "Keep the aspect ratio, and this much of the middle: 0.875 for most ImageNet models",
     [](Options& o, Text text) {
       frames(o).fit = vision::Fit::center_crop;
       frames(o).crop_fraction = parse_fraction(text);
     }},
    {"crop", "X,Y,W,H", before, "Use only this part of each frame",
     [](Options& o, Text text) { frames(o).crop = parse_rect(text); }},
    {"filter", "antialias|bilinear|nearest", before,
     "Resize as Pillow does (the default), or in one of OpenCV's ways",
     [](Options& o, Text text) {
       frames(o).filter = parse_word<Filter>(text, {{"antialias", Filter::antialias},
                                                    {"bilinear", Filter::bilinear},
                                                    {"nearest", Filter::nearest}});
     }},
    {"normalize", "imagenet|unit|MEAN/STD", before,
     "Scale pixels to 0..1, and then by a mean and a deviation; without it they stay 0..255",
     [](Options& o, Text text) { frames(o).normalize = vision::Normalization::parse(text); }},
    {"bgr", "", before, "Frames have blue first, as OpenCV's do",
     [](Options& o, Text) { frames(o).format = vision::PixelFormat::bgr8; }, "", "pixel-format"},
    {"pixel-format", "NAME", before, "The format of frames whose tensor is not named as one",
     [](Options& o, Text text) {
       frames(o).format = vision::pixel_format_named(text);
       if (frames(o).format) return;
       refuse_value("rgb8, bgr8, rgba8, bgra8, mono8, nv12, yuyv or uyvy", text);
     }},
    {"yuv", "MATRIX", before, "bt601 (the default), bt709, bt601_full or bt709_full",
     [](Options& o, Text text) {
       frames(o).yuv = parse_word<YuvMatrix>(text, {{"bt601", YuvMatrix::bt601},
                                                    {"bt709", YuvMatrix::bt709},
                                                    {"bt601_full", YuvMatrix::bt601_full},
                                                    {"bt709_full", YuvMatrix::bt709_full}});
     }},
    {"to-bgr", "", before, "The model wants blue first",
     [](Options& o, Text) { frames(o).to_bgr = true; }},
    {"layout", "nchw|nhwc", before, "The model's layout, if its declared shape leaves doubt",
     [](Options& o, Text text) {
       frames(o).layout =
           parse_word<Layout>(text, {{"nchw", Layout::nchw}, {"nhwc", Layout::nhwc}});
     }},
    {"images", "INPUT", before, "An input that takes frames; by default all that look like images",
     [](Options& o, Text text) {
       frames(o);
       add_name(o.images, text);
     },
     "", "", true},

    {"top-k", "K", after, "Publish the scores and labels of the K best classes",
     [](Options& o, Text text) { o.top_k = parse_count(text, 1); }, "", "nms"},
    {"no-softmax", "", after, "Leave those scores as the model gave them",
     [](Options& o, Text) { o.softmax = false; }, "top-k"},
    {"argmax", "", after, "Publish a mask with the best class of each pixel",
     [](Options& o, Text) { o.argmax = true; }, "", "top-k"},
    {"nms", "IOU", after,
     "Publish boxes, scores and labels, without boxes that overlap a better one by more than this",
     [](Options& o, Text text) { boxes(o).iou = static_cast<float>(parse_fraction(text)); }, "",
     "argmax"},
    {"min-score", "S", after, "The score that a box must pass; by default 0.25",
     [](Options& o, Text text) { boxes(o).min_score = static_cast<float>(parse_fraction(text)); },
     "nms"},
    {"max-detections", "N", after, "The most boxes of a frame; by default 300",
     [](Options& o, Text text) { o.max_detections = parse_count(text, 1); }, "nms"},
    {"across-classes", "", after, "Let boxes of different classes suppress each other",
     [](Options& o, Text) { boxes(o).across_classes = true; }, "nms"},
    {"box-layout", "NAME", after,
     "yolov5, yolov8, xyxy, detr or detr_sigmoid; by default from the outputs' shapes",
     [](Options& o, Text text) { boxes(o).layout = vision::box_layout_named(text); }, "nms"},
    {"decode", "OUTPUT", after, "The output to decode, if there is doubt; two for DETR",
     [](Options& o, Text text) { add_name(o.decode, text); }, "", "", true},
    {"publish", "OUTPUT", after,
     "An output to publish as it is, or '' for none; by default all that are not decoded",
     [](Options& o, Text text) { add_name(o.publish ? *o.publish : o.publish.emplace(), text); },
     "", "", true},
};

}  // namespace

std::span<const Setting> server_settings() { return table; }

std::string spell(std::string_view name, Spelling spelling) {
  std::string word(name);
  if (spelling == Spelling::flag) return "--" + word;
  std::ranges::replace(word, '-', '_');
  return word;
}

void apply_choices(ServerOptions& options, std::span<const Choice> choices, Spelling given) {
  const auto is_chosen = [&](Text name) {
    return std::ranges::find(choices, name, &Choice::name) != choices.end();
  };
  for (const Choice& choice : choices) {
    const auto* setting = std::ranges::find(table, choice.name, &Setting::name);
    if (setting == std::end(table)) continue;
    const Spelling spelling = choice.place.empty() ? given : Spelling::key;
    try {
      if (!setting->needs.empty() && !is_chosen(setting->needs)) {
        fail<ArgumentError>("it needs ", spell(setting->needs, spelling));
      }
      if (is_chosen(setting->excludes)) {
        fail<ArgumentError>("it cannot go with ", spell(setting->excludes, spelling));
      }
      setting->apply(options, choice.value);
    } catch (const ArgumentError& error) {
      fail<ArgumentError>(choice.place, spell(choice.name, spelling), ": ", error.what());
    }
  }
}

}  // namespace tensorbus::detail
