#pragma once

#include <dlpack/dlpack.h>

#include <cstdint>

#include "tensorbus/export.hpp"
#include "tensorbus/tensor.hpp"

// DLPack, both ways, with no copy. Nothing here orders streams: see `Stream::wait_for`.
// What cannot be expressed on the other side throws `ExchangeError`.

namespace tensorbus {

/// Pinned memory counts as the CPU's, and managed memory as its GPU's.
TENSORBUS_API Device from_dlpack(DLDevice device);
/// `flags` are those of `DLManagedTensorVersioned`.
TENSORBUS_API DType from_dlpack(DLDataType dtype, std::uint64_t flags = 0);
TENSORBUS_API TensorView from_dlpack(const DLTensor& tensor, std::uint64_t flags = 0);

/// These take ownership, even when they throw. The deleter runs on the thread that drops the last
/// share. A tensor that `to_dlpack` made comes back with its own storage.
TENSORBUS_API Tensor from_dlpack(DLManagedTensorVersioned* tensor);
TENSORBUS_API Tensor from_dlpack(DLManagedTensor* tensor);

TENSORBUS_API DLDevice to_dlpack(Device device);
TENSORBUS_API DLDataType to_dlpack(DType dtype);
/// A description that points into `view`, and is valid while that is.
TENSORBUS_API DLTensor borrow_as_dlpack(const TensorView& view);

/// A share of the tensor, which the receiver gives up by calling its deleter.
TENSORBUS_API DLManagedTensorVersioned* to_dlpack(const Tensor& tensor);
/// The same for consumers from before DLPack 1.0, which cannot be told that a tensor is read-only.
TENSORBUS_API DLManagedTensor* to_legacy_dlpack(const Tensor& tensor);

}  // namespace tensorbus
