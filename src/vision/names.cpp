// Options as users type them.

#include <charconv>

#include "tensorbus/vision.hpp"
#include "vision/operands.hpp"

namespace tensorbus::vision {
namespace {

std::optional<float> parse_number(std::string_view text) {
  while (text.starts_with(' ')) text.remove_prefix(1);
  while (text.ends_with(' ')) text.remove_suffix(1);
  float value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return value;
}

/// One number, or three.
std::optional<std::array<float, 3>> parse_channels(std::string_view text) {
  if (const auto all = parse_number(text)) return std::array{*all, *all, *all};
  std::array<float, 3> values{};
  for (float& value : values) {
    const std::size_t end = &value == &values.back() ? text.size() : text.find(',');
    const auto number = parse_number(text.substr(0, end));
    if (!number || end == std::string_view::npos) return std::nullopt;
    value = *number;
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return values;
}

}  // namespace

Normalization Normalization::parse(std::string_view text) {
  constexpr float to_unit = 1.0F / 255;
  if (text == "unit") return {to_unit};
  if (text == "imagenet") return {to_unit, {0.485F, 0.456F, 0.406F}, {0.229F, 0.224F, 0.225F}};
  const std::size_t slash = text.find('/');
  const auto means = parse_channels(text.substr(0, slash));
  const auto deviations = parse_channels(text.substr(slash + 1));
  if (slash == std::string_view::npos || !means || !deviations) {
    refuse(
        "a normalisation is imagenet, unit or MEAN/STD, each one number or three, as in "
        "0.485,0.456,0.406/0.229,0.224,0.225; not ",
        detail::quote(text));
  }
  for (int channel = 0; channel < 3; ++channel) {
    const float centre = (*means)[channel];
    const float spread = (*deviations)[channel];
    if (centre >= 0 && centre <= 1 && spread > 0 && spread <= 1) continue;
    refuse(
        "MEAN/STD are for pixels from 0 to 1, so each must be in that range, and STD above 0; "
        "not ",
        detail::quote(text), ". Divide figures for pixels up to 255 by 255");
  }
  return {to_unit, *means, *deviations};
}

BoxLayout box_layout_named(std::string_view name) {
  constexpr std::array<std::string_view, 5> names{"yolov5", "yolov8", "xyxy", "detr",
                                                  "detr_sigmoid"};
  for (std::size_t index = 0; index < names.size(); ++index) {
    if (names[index] == name) return static_cast<BoxLayout>(index);
  }
  refuse("a box layout is yolov5, yolov8, xyxy, detr or detr_sigmoid, not ", detail::quote(name));
}

}  // namespace tensorbus::vision
