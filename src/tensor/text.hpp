#pragma once

#include <array>
#include <cstddef>
#include <cstdio>
#include <sstream>
#include <string>
#include <string_view>

namespace tensorbus::detail {

template <class... Parts>
std::string concat(const Parts&... parts) {
  std::ostringstream text;
  (text << ... << parts);
  return text.str();
}

/// Out of line and cold, so that building a message costs a hot path nothing.
template <class Exception, class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void fail(const Parts&... parts) {
  throw Exception(concat(parts...));
}

/// "512 B", "6.2 MiB".
inline std::string format_bytes(std::size_t bytes) {
  if (bytes < 1024) return concat(bytes, " B");
  constexpr std::array units{"KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  double value = static_cast<double>(bytes) / 1024;
  std::size_t unit = 0;
  while (value >= 1024) {
    value /= 1024;
    ++unit;
  }
  std::array<char, 32> text{};
  std::snprintf(text.data(), text.size(), "%.1f %s", value, units.at(unit));
  return text.data();
}

/// Someone else's text in quotes, cut short and with control characters escaped, for a message.
inline std::string quote(std::string_view text) {
  std::size_t shown = 256;
  while (shown < text.size() && (text[shown] & 0xC0) == 0x80 && shown > 252) --shown;
  std::string quoted = "'";
  for (const char c : text.substr(0, shown)) {
    if (static_cast<unsigned char>(c) >= 0x20 && c != 0x7F) {
      quoted += c;
      continue;
    }
    std::array<char, 8> escape{};
    std::snprintf(escape.data(), escape.size(), "\\x%02x", static_cast<unsigned char>(c));
    quoted += escape.data();
  }
  return quoted + (text.size() > shown ? "...'" : "'");
}

}  // namespace tensorbus::detail
