#pragma once

#include "tensorbus/tensor.hpp"
#include "tensorbus/vision.hpp"

// Tensors that a server makes up itself.

namespace tensorbus::detail {

Tensor zeros(const Dims& shape, DType dtype, Device device, const Stream& stream);

/// Whether `mark_pixels` can write that type.
bool can_mark(DType dtype);

/// Writes 1 where the input has the frame's pixels, and 0 where it has padding, as DETR's
/// `pixel_mask` wants. `mask` is [H, W], and may be coarser than the input.
void mark_pixels(const Tensor& mask, const vision::Geometry& geometry, const Stream& stream);

}  // namespace tensorbus::detail
