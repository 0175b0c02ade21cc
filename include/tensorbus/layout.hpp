#pragma once

#include <cstddef>
#include <cstdint>

#include "tensorbus/dims.hpp"
#include "tensorbus/dtype.hpp"
#include "tensorbus/export.hpp"

// Size arithmetic. Each function throws `ArgumentError` for a negative extent, and for a result
// that does not fit in 63 bits.

namespace tensorbus {

TENSORBUS_API std::int64_t element_count(const Dims& shape);

/// The bytes of a contiguous tensor.
TENSORBUS_API std::size_t byte_count(const Dims& shape, DType dtype);

/// Row-major strides, in elements.
TENSORBUS_API Dims contiguous_strides(const Dims& shape);

/// The bytes that a layout can reach, counted from its first element.
struct ByteRange {
  std::int64_t begin = 0;  // Negative with negative strides.
  std::int64_t end = 0;
};
TENSORBUS_API ByteRange byte_range(const Dims& shape, const Dims& strides, DType dtype);

}  // namespace tensorbus
