#pragma once

#include <algorithm>
#include <chrono>
#include <initializer_list>
#include <string_view>
#include <utility>

#include "serve/settings.hpp"

// Each reads one kind of value, and throws `ArgumentError` with what it expected and what came.

namespace tensorbus::detail {

[[noreturn]] void refuse_value(std::string_view expected, std::string_view text);

/// From 0 to 1.
double parse_fraction(std::string_view text);
/// "5ms", "0.5 s", "200us". Only 0 needs no unit.
TENSORBUS_API std::chrono::nanoseconds parse_time(std::string_view text);
/// "512MiB", "2GB", or a number of bytes.
TENSORBUS_API std::size_t parse_bytes(std::string_view text);
/// "640x480", or "224" for a square.
vision::Size parse_size(std::string_view text);
/// "X,Y,W,H"
vision::Rect parse_rect(std::string_view text);

template <class Value>
Value parse_word(std::string_view text,
                 std::initializer_list<std::pair<std::string_view, Value>> words) {
  std::string expected;
  for (const auto& word : words) {
    if (word.first == text) return word.second;
    expected += expected.empty() ? "" : &word + 1 == words.end() ? " or " : ", ";
    expected += word.first;
  }
  refuse_value(expected, text);
}

}  // namespace tensorbus::detail
