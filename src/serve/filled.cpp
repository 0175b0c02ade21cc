#include "serve/filled.hpp"

#include <cstring>

#include "tensorbus/memory.hpp"

namespace tensorbus::detail {
namespace {

/// The bits of the number one; 0 for a type that is not provided for.
std::uint64_t one_in(DType dtype) {
  if (dtype == dtypes::float16) return 0x3C00;
  if (dtype == dtypes::bfloat16) return 0x3F80;
  if (dtype == dtypes::float32) return 0x3F800000;
  const bool is_whole = dtype.code == DTypeCode::signed_int ||
                        dtype.code == DTypeCode::unsigned_int || dtype == dtypes::boolean;
  return is_whole && !dtype.is_packed() ? 1 : 0;
}

Tensor host_zeros(const Dims& shape, DType dtype) {
  Tensor tensor = allocate(shape, dtype);
  if (tensor.size() > 0) std::memset(tensor.mutable_data(), 0, tensor.nbytes());
  return tensor;
}

}  // namespace

Tensor zeros(const Dims& shape, DType dtype, Device device, const Stream& stream) {
  Tensor tensor = host_zeros(shape, dtype);
  if (device.is_cpu()) return tensor;
  Tensor uploaded = allocate(shape, dtype, device, stream);
  copy(uploaded, tensor, stream);
  return uploaded;
}

bool can_mark(DType dtype) { return one_in(dtype) != 0; }

void mark_pixels(const Tensor& mask, const vision::Geometry& geometry, const Stream& stream) {
  const std::int64_t height = mask.shape()[0];
  const std::int64_t width = mask.shape()[1];
  // A cell goes by the pixel at its centre.
  const auto is_inside = [](std::int64_t cell, std::int64_t cells, int side, int start,
                            int extent) {
    const std::int64_t pixel = (2 * cell + 1) * side / (2 * cells);
    return pixel >= start && pixel - start < extent;
  };
  const vision::Rect& target = geometry.target;
  const Tensor marks = host_zeros(mask.shape(), mask.dtype());
  const std::uint64_t one = one_in(mask.dtype());
  const std::size_t item = mask.dtype().itemsize();
  auto* cell = static_cast<std::byte*>(marks.mutable_data());
  for (std::int64_t y = 0; y < height; ++y) {
    const bool has_pixels = is_inside(y, height, geometry.input.height, target.y, target.height);
    for (std::int64_t x = 0; x < width; ++x, cell += item) {
      if (has_pixels && is_inside(x, width, geometry.input.width, target.x, target.width)) {
        std::memcpy(cell, &one, item);  // Little-endian, as all that the bus runs on.
      }
    }
  }
  copy(mask, marks, stream);
}

}  // namespace tensorbus::detail
