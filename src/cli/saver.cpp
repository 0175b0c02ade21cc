#include "cli/saver.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <cstdio>
#include <string>

#include "cli/npy.hpp"
#include "tensor/text.hpp"
#include "tensorbus/error.hpp"

namespace tensorbus::cli {
namespace {

// Leaves room for the number and the ending within the 255 bytes of a file's name.
constexpr std::size_t max_name_bytes = 200;

/// Percent-encoded, so that a name cannot leave the folder, and no two names give one file.
std::string file_name_for(std::string_view name, std::size_t index) {
  std::string encoded;
  for (const char c : name) {
    const auto byte = static_cast<unsigned char>(c);
    std::array<char, 4> escape{c};
    if (!std::isalnum(byte) && c != '_' && c != '-' && c != '.') {
      std::snprintf(escape.data(), escape.size(), "%%%02X", byte);
    }
    encoded += escape.data();
  }
  if (encoded.size() <= max_name_bytes) return encoded;
  return detail::concat(encoded.substr(0, max_name_bytes), '~', index);
}

}  // namespace

Saver::Saver(std::filesystem::path folder) : folder_(std::move(folder)) {
  try {
    std::filesystem::create_directories(folder_);
    for (const auto& entry : std::filesystem::directory_iterator(folder_)) {
      const std::string name = entry.path().filename();
      std::uint64_t number = 0;
      const auto parsed = std::from_chars(name.data(), name.data() + name.size(), number);
      if (parsed.ec == std::errc{} && *parsed.ptr == '_' && name.ends_with(".npy")) {
        next_ = std::max(next_, number + 1);
      }
    }
  } catch (const std::filesystem::filesystem_error& error) {
    detail::fail<Error>("cannot save into ", detail::quote(folder_.native()), ": ",
                        error.code().message());
  }
}

void Saver::save(const Message& message) {
  for (std::size_t index = 0; index < message.size(); ++index) {
    const std::string name = file_name_for(message.names()[index], index);
    // Another program that saves into this folder may have taken the number.
    for (;; ++next_) {
      std::string number = std::to_string(next_);
      if (number.size() < 6) number.insert(0, 6 - number.size(), '0');
      if (save_npy(folder_ / detail::concat(number, '_', name, ".npy"), message.at(index))) break;
    }
  }
  ++next_;
}

}  // namespace tensorbus::cli
