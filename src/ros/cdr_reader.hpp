#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "tensorbus/dims.hpp"
#include "tensorbus/error.hpp"

namespace tensorbus::ros {

static_assert(std::endian::native == std::endian::little);

using Bytes = std::span<const std::byte>;

/// A message is malformed, or holds what tensorbus does not take. The next one may be sound.
class DecodeError : public Error {
 public:
  using Error::Error;
};

/// Reads the fields of an XCDR1 message in turn. Each call takes the field's name, for the
/// `DecodeError` that it may throw.
class CdrReader {
 public:
  /// `message` starts with its encapsulation.
  explicit CdrReader(Bytes message);

  template <class T>
  T get(const char* field) {
    std::array<std::byte, sizeof(T)> bytes{};
    std::ranges::copy(take(sizeof(T), sizeof(T), field), bytes.begin());
    if (big_endian_) std::ranges::reverse(bytes);
    return std::bit_cast<T>(bytes);
  }

  std::string_view string(const char* field);
  /// A `uint8[]`.
  Bytes bytes(const char* field);
  /// An `int64[]` of `max_rank` values at most.
  Dims dims(const char* field);
  /// The length of a sequence, whose elements follow.
  std::size_t length(const char* field, std::size_t limit);

 private:
  Bytes take(std::size_t size, std::size_t alignment, const char* field);

  Bytes body_;
  std::size_t at_ = 0;
  bool big_endian_ = false;
};

}  // namespace tensorbus::ros
