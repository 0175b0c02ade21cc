#include "tensorbus/layout.hpp"

#include "tensor/text.hpp"
#include "tensorbus/error.hpp"

namespace tensorbus {
namespace {

using detail::fail;

std::int64_t bytes_of(std::int64_t elements, DType dtype, const Dims& shape) {
  const bool packed = dtype.is_packed();
  const auto unit = static_cast<std::int64_t>(packed ? dtype.storage_bits() : dtype.itemsize());
  std::int64_t total = 0;
  if (__builtin_mul_overflow(elements, unit, &total)) {
    fail<ArgumentError>("the size of ", dtype, " ", shape, " overflows 63 bits");
  }
  return packed ? total / 8 + (total % 8 > 0) - (total % 8 < 0) : total;
}

}  // namespace

std::int64_t element_count(const Dims& shape) {
  // Empty axes are left out of the product, since the strides of the others must fit all the same.
  std::int64_t count = 1;
  bool empty = false;
  for (const std::int64_t extent : shape) {
    if (extent < 0) fail<ArgumentError>("the shape ", shape, " has a negative extent");
    if (extent == 0) {
      empty = true;
    } else if (__builtin_mul_overflow(count, extent, &count)) {
      fail<ArgumentError>("the size of the shape ", shape, " overflows 63 bits");
    }
  }
  return empty ? 0 : count;
}

std::size_t byte_count(const Dims& shape, DType dtype) {
  return static_cast<std::size_t>(bytes_of(element_count(shape), dtype, shape));
}

Dims contiguous_strides(const Dims& shape) {
  element_count(shape);
  Dims strides = shape;
  std::int64_t stride = 1;
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    strides[axis] = stride;
    stride *= std::max<std::int64_t>(shape[axis], 1);
  }
  return strides;
}

ByteRange byte_range(const Dims& shape, const Dims& strides, DType dtype) {
  if (strides.size() != shape.size()) {
    fail<ArgumentError>("the shape ", shape, " and the strides ", strides, " differ in length");
  }
  if (element_count(shape) == 0) return {};
  std::int64_t lowest = 0;
  std::int64_t past_highest = 1;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    std::int64_t reach = 0;
    std::int64_t& bound = strides[axis] < 0 ? lowest : past_highest;
    if (__builtin_mul_overflow(shape[axis] - 1, strides[axis], &reach) ||
        __builtin_add_overflow(bound, reach, &bound)) {
      fail<ArgumentError>("the strides ", strides, " of the shape ", shape, " overflow 63 bits");
    }
  }
  std::int64_t span = 0;
  if (__builtin_sub_overflow(past_highest, lowest, &span)) {
    fail<ArgumentError>("the strides ", strides, " of the shape ", shape, " overflow 63 bits");
  }
  bytes_of(span, dtype, shape);
  return {bytes_of(lowest, dtype, shape), bytes_of(past_highest, dtype, shape)};
}

}  // namespace tensorbus
