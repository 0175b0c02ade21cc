#pragma once

// What travels in the ring: all of a message but its payload. It holds offsets into segments, never
// pointers.

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "bus/contents.hpp"

namespace tensorbus::detail {

/// Points into the bytes that it was read from.
struct Envelope {
  struct Place {
    std::uint64_t segment = 0;
    std::uint64_t offset = 0;
  };

  /// Throws `Malformed`.
  void read(std::string_view bytes);
  /// Gives `message` its header and description, and no place yet. Throws `Malformed`.
  void open(Contents& message, std::int64_t sent_ns) const;
  /// Places the next tensor of `message` in `segment`. Throws `Malformed` unless all of it lies
  /// there, aligned.
  void place_next(Contents& message, const std::shared_ptr<Segment>& segment) const;

  std::uint64_t sequence = 0;
  std::int64_t stamp_after_sent_ns = 0;
  std::string_view frame_id;
  std::vector<Place> places;
  std::string_view description;
};

/// Whether the elements lie at multiples of their scalar's size.
inline bool is_aligned(const void* data, DType dtype) {
  const std::size_t scalar = (dtype.bits + 7U) / 8;
  return (reinterpret_cast<std::uintptr_t>(data) & (scalar - 1)) == 0;
}

void write_envelope(const Contents& message, std::int64_t sent_ns, std::string& bytes);

/// Adds and subtracts times with wrap-around, since a stamp may be any number.
inline std::int64_t wrapping_add(std::int64_t a, std::int64_t b) {
  return static_cast<std::int64_t>(static_cast<std::uint64_t>(a) + static_cast<std::uint64_t>(b));
}
inline std::int64_t wrapping_subtract(std::int64_t a, std::int64_t b) {
  return static_cast<std::int64_t>(static_cast<std::uint64_t>(a) - static_cast<std::uint64_t>(b));
}

}  // namespace tensorbus::detail
