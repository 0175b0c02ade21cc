#pragma once

// The one encoding of all that peers tell each other: LEB128 numbers, and text behind its length.
// It is compact so that a typical message's description fits in one cache line.

#include <cstdint>
#include <limits>
#include <string>
#include <string_view>

#include "bus/names.hpp"
#include "tensor/text.hpp"
#include "tensorbus/error.hpp"

namespace tensorbus::detail {

/// Goes up with any change to the rings, the packets or the names of the sockets.
inline constexpr std::uint64_t protocol_version = 2;

/// A peer wrote something that breaks the protocol.
class Malformed : public Error {
 public:
  using Error::Error;
};

class WireWriter {
 public:
  /// Replaces the contents of `bytes`, and keeps its capacity.
  explicit WireWriter(std::string& bytes) : bytes_(bytes) { bytes_.clear(); }

  WireWriter& number(std::uint64_t value) {
    for (; value >= 0x80; value >>= 7) bytes_.push_back(static_cast<char>(value | 0x80));
    bytes_.push_back(static_cast<char>(value));
    return *this;
  }
  WireWriter& text(std::string_view value) {
    number(value.size());
    bytes_.append(value);
    return *this;
  }

 private:
  std::string& bytes_;
};

/// Reads a private copy of a peer's bytes. Throws `Malformed`.
class WireReader {
 public:
  explicit WireReader(std::string_view bytes) : rest_(bytes) {}

  std::uint64_t number(std::uint64_t highest = std::numeric_limits<std::uint64_t>::max()) {
    std::uint64_t value = 0;
    for (unsigned shift = 0;; shift += 7) {
      if (rest_.empty() || shift > 63) fail<Malformed>("a number is cut off");
      const auto byte = static_cast<std::uint8_t>(rest_.front());
      rest_.remove_prefix(1);
      value |= std::uint64_t{byte & 0x7FU} << shift;
      if (byte < 0x80) break;
    }
    if (value > highest) fail<Malformed>("a number is ", value, ", above its limit of ", highest);
    return value;
  }
  std::string_view bytes(std::size_t longest) {
    const std::size_t size = number(longest);
    if (size > rest_.size()) fail<Malformed>("a text is cut off");
    const std::string_view value = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return value;
  }
  std::string_view text(std::size_t longest) {
    const std::string_view value = bytes(longest);
    if (!is_text(value)) fail<Malformed>("a text is not UTF-8");
    return value;
  }
  std::string_view rest() const { return rest_; }

 private:
  std::string_view rest_;
};

}  // namespace tensorbus::detail
