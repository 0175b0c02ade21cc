#pragma once

#include <cstddef>

#include "tensorbus/view.hpp"

namespace tensorbus::detail {

/// A copy between two layouts in its simplest form: the fewest axes, in the destination's order and
/// direction, over the longest runs of bytes that are contiguous on both sides.
struct CopyPlan {
  /// The views have the same shape and dtype, and some elements.
  CopyPlan(const TensorView& destination, const TensorView& source);

  std::size_t rank() const { return shape.size(); }
  /// Whether source and destination are the same elements.
  bool is_idle() const { return to == from && to_strides == from_strides; }
  /// Whether the ranges of bytes that the two sides span meet.
  bool may_overlap() const;

  std::byte* to;
  const std::byte* from;
  std::size_t run_bytes;
  Dims shape;
  Dims to_strides;  // In bytes, as are the next; positive and descending.
  Dims from_strides;
};

}  // namespace tensorbus::detail
