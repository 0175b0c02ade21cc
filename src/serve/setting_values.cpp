#include "serve/setting_values.hpp"

#include <array>
#include <charconv>
#include <cmath>
#include <optional>

#include "tensor/text.hpp"
#include "tensorbus/error.hpp"

namespace tensorbus::detail {
namespace {

struct Unit {
  std::string_view name;
  double factor;
};

std::string_view trim(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(' '), text.size()));
  return text.substr(0, text.find_last_not_of(' ') + 1);
}

/// A number that is not negative, times its unit.
std::optional<double> quantity(std::string_view text, std::span<const Unit> units) {
  double number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  const auto unit = std::ranges::find(units, trim(text.substr(end - text.data())), &Unit::name);
  if (error != std::errc{} || unit == units.end()) return {};
  number *= unit->factor;
  return number >= 0 && number < 9e18 ? std::optional(number) : std::nullopt;
}

/// Whole numbers that are not negative, between any of the `marks`. Empty for any other text.
std::vector<int> numbers(std::string_view text, std::string_view marks) {
  std::vector<int> found;
  for (std::size_t start = 0; start <= text.size();) {
    const std::size_t mark = std::min(text.find_first_of(marks, start), text.size());
    const std::string_view part = trim(text.substr(start, mark - start));
    const auto [end, error] = std::from_chars(part.begin(), part.end(), found.emplace_back());
    if (error != std::errc{} || end != part.end() || found.back() < 0) return {};
    start = mark + 1;
  }
  return found;
}

}  // namespace

void refuse_value(std::string_view expected, std::string_view text) {
  fail<ArgumentError>("expected ", expected, ", but got ", quote(text));
}

std::uint64_t parse_count(std::string_view text, std::uint64_t least, std::uint64_t most) {
  std::uint64_t count = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), count);
  if (error == std::errc{} && end == text.end() && count >= least && count <= most) return count;
  refuse_value(
      concat("a whole number from ", least, most == UINT64_MAX ? " up" : concat(" to ", most)),
      text);
}

double parse_fraction(std::string_view text) {
  const std::optional<double> number = quantity(text, std::array{Unit{"", 1}});
  if (!number || *number > 1) refuse_value("a number from 0 to 1", text);
  return *number;
}

std::chrono::nanoseconds parse_time(std::string_view text) {
  constexpr std::array<Unit, 5> units{
      {{"s", 1e9}, {"ms", 1e6}, {"us", 1e3}, {"\u00b5s", 1e3}, {"ns", 1}}};
  const std::optional<double> ns = text == "0" || text == "0.0" ? 0 : quantity(text, units);
  if (!ns) refuse_value("a time with its unit, such as 5ms or 0.5s, from 0 to 285 years", text);
  return std::chrono::nanoseconds(std::llround(*ns));
}

std::size_t parse_bytes(std::string_view text) {
  constexpr std::array<Unit, 9> units{{{"", 1},
                                       {"B", 1},
                                       {"kB", 1e3},
                                       {"KB", 1e3},
                                       {"MB", 1e6},
                                       {"GB", 1e9},
                                       {"KiB", 1 << 10},
                                       {"MiB", 1 << 20},
                                       {"GiB", 1 << 30}}};
  const std::optional<double> bytes = quantity(text, units);
  if (!bytes || *bytes < 1) refuse_value("a size, such as 512MiB or 2GB", text);
  return static_cast<std::size_t>(*bytes);
}

vision::Size parse_size(std::string_view text) {
  std::string plain(text);
  constexpr std::string_view times = "\u00d7";
  if (const auto at = plain.find(times); at != std::string::npos)
    plain.replace(at, times.size(), "x");
  const std::vector<int> sides = numbers(plain, "xX,");
  if (sides.empty() || sides.size() > 2 || std::ranges::min(sides) == 0) {
    refuse_value("a width and a height, such as 640x480", text);
  }
  return {sides.front(), sides.back()};
}

vision::Rect parse_rect(std::string_view text) {
  const std::vector<int> parts = numbers(text, ",");
  if (parts.size() != 4 || parts[2] == 0 || parts[3] == 0) {
    refuse_value("a corner, a width and a height, such as 420,0,1080,1080", text);
  }
  return {parts[0], parts[1], parts[2], parts[3]};
}

}  // namespace tensorbus::detail
