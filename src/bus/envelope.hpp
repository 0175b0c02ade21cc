#pragma once

// The description of a message that travels in the ring: all but its payload. It holds offsets
// into segments, never pointers.

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "bus/contents.hpp"

namespace tensorbus::detail {

/// Points into the bytes that it was read from.
struct Envelope {
  struct Item {
    std::string_view name;
    DType dtype;
    Dims shape;
    std::uint64_t segment = 0;
    std::uint64_t offset = 0;

    /// A read-only view. Throws `Malformed` unless all of it lies in `memory`, aligned.
    TensorView view_in(const Segment& memory) const;
  };

  /// Throws `Malformed`.
  void read(std::string_view bytes);

  std::uint64_t sequence = 0;
  std::int64_t stamp_after_sent_ns = 0;
  std::string_view frame_id;
  std::vector<Item> items;
};

/// Whether the elements lie at multiples of their scalar's size.
inline bool is_aligned(const TensorView& view) {
  const std::size_t scalar = (view.dtype().bits + 7U) / 8;
  return (reinterpret_cast<std::uintptr_t>(view.data()) & (scalar - 1)) == 0;
}

/// The most that one tensor adds to an envelope.
inline std::size_t envelope_cost(std::string_view name, const Dims& shape) {
  return name.size() + shape.size() + 40;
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
