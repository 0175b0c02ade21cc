#include "cli/output.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cerrno>
#include <cstdio>
#include <cstring>

#include "bus/names.hpp"
#include "tensor/text.hpp"
#include "tensorbus/error.hpp"

namespace tensorbus::cli {

void print(std::string_view line) {
  std::fwrite(line.data(), 1, line.size(), stdout);
  std::fputc('\n', stdout);
  if (std::fflush(stdout) == 0 && !std::ferror(stdout)) return;
  if (errno == EPIPE) throw ClosedError("standard output is closed");
  detail::fail<Error>("cannot write to standard output: ", std::strerror(errno));
}

void print_table(const std::vector<std::vector<std::string>>& rows) {
  std::vector<std::size_t> widths;
  for (const auto& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (std::size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  for (const auto& row : rows) {
    std::string line;
    for (std::size_t i = 0; i < row.size(); ++i) {
      line += row[i];
      line.append(widths[i] - row[i].size() + 2, ' ');
    }
    print(line.erase(line.find_last_not_of(' ') + 1));
  }
}

void report(std::string_view line) {
  std::fprintf(stderr, "tensorbus: %s\n", printable(line).c_str());
}

std::string printable(std::string_view text) {
  std::string shown;
  for (std::size_t i = 0; i < text.size(); ++i) {
    auto code = static_cast<unsigned char>(text[i]);
    // U+0080 to U+009F are control characters too.
    const bool wide = code == 0xC2 && i + 1 < text.size() && (text[i + 1] & 0xE0) == 0x80;
    if (wide) code = static_cast<unsigned char>(text[++i]);
    const std::string_view character = text.substr(i, std::max(std::countl_one(code), 1));
    if (wide || code < 0x20 || code == 0x7F || !detail::is_text(character)) {
      std::array<char, 8> escape{};
      std::snprintf(escape.data(), escape.size(), "\\x%02x", code);
      shown += escape.data();
    } else {
      shown += character;
      i += character.size() - 1;
    }
  }
  return shown;
}

}  // namespace tensorbus::cli
