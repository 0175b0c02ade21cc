#include "tensorbus/dlpack.hpp"

#include <limits>
#include <memory>

#include "tensor/text.hpp"
#include "tensorbus/error.hpp"
#include "tensorbus/layout.hpp"

namespace tensorbus {
namespace {

using detail::fail;

template <class Managed>
struct Exported {
  explicit Exported(Tensor shared)
      : tensor(std::move(shared)), managed{.dl_tensor = borrow_as_dlpack(tensor)} {
    managed.manager_ctx = this;
    managed.deleter = &destroy;
  }
  static void destroy(Managed* self) { delete static_cast<Exported*>(self->manager_ctx); }

  Tensor tensor;
  Managed managed;
};

struct CallDeleter {
  template <class Managed>
  void operator()(Managed* managed) const {
    if (managed->deleter) managed->deleter(managed);
  }
};

template <class Managed>
using Owned = std::unique_ptr<Managed, CallDeleter>;

template <class Managed>
Owned<Managed> own(Managed* managed) {
  if (!managed) fail<ArgumentError>("from_dlpack needs a tensor, but got a null pointer");
  return Owned<Managed>(managed);
}

template <class Managed>
Tensor adopt(Owned<Managed> owned, std::uint64_t flags) {
  TensorView view = from_dlpack(owned->dl_tensor, flags);
  if (owned->deleter != &Exported<Managed>::destroy) {
    return Tensor(view, keep_alive(std::move(owned)));
  }
  const Tensor& original = static_cast<Exported<Managed>*>(owned->manager_ctx)->tensor;
  if (original.readonly()) view.make_readonly();
  return Tensor(view, original.storage());
}

}  // namespace

Device from_dlpack(DLDevice device) {
  // Read as a number, since a producer may know kinds that this enumeration does not.
  const auto kind = static_cast<std::int32_t>(device.device_type);
  if (kind == kDLCPU || kind == kDLCUDAHost) return Device::cpu();
  if ((kind == kDLCUDA || kind == kDLCUDAManaged) && device.device_id >= 0) {
    return Device::cuda(device.device_id);
  }
  fail<ExchangeError>("the tensor lies on DLPack device (", kind, ", ", device.device_id,
                      "), but tensorbus knows only CPU and CUDA memory: move it to one of those");
}

DType from_dlpack(DLDataType dtype, std::uint64_t flags) {
  const bool padded = (flags & DLPACK_FLAG_BITMASK_IS_SUBBYTE_TYPE_PADDED) && dtype.bits < 8;
  const DType result{static_cast<DTypeCode>(dtype.code), dtype.bits, dtype.lanes, padded};
  if (!result.is_valid()) fail<ExchangeError>(result, " is no dtype that DLPack defines");
  return result;
}

TensorView from_dlpack(const DLTensor& tensor, std::uint64_t flags) {
  const auto rank = static_cast<std::size_t>(tensor.ndim);
  if (rank > max_rank) {
    fail<ExchangeError>("the DLPack tensor has ", tensor.ndim, " axes, not 0 to ", max_rank);
  }
  if (rank > 0 && !tensor.shape) {
    fail<ExchangeError>("the DLPack tensor has ", rank, " axes, but no shape");
  }
  std::uintptr_t address = reinterpret_cast<std::uintptr_t>(tensor.data);
  if (tensor.byte_offset > std::numeric_limits<std::int64_t>::max()) {
    fail<ExchangeError>("the DLPack tensor's byte_offset, ", tensor.byte_offset, ", overflows");
  }
  if (address) address += tensor.byte_offset;
  auto* data = reinterpret_cast<void*>(address);
  const DType dtype = from_dlpack(tensor.dtype, flags);
  const Device device = from_dlpack(tensor.device);
  const bool readonly = flags & DLPACK_FLAG_BITMASK_READ_ONLY;
  try {
    if (tensor.strides) return {data, rank, tensor.shape, tensor.strides, dtype, device, readonly};
    const Dims strides = contiguous_strides(Dims({tensor.shape, rank}));
    return {data, rank, tensor.shape, strides.data(), dtype, device, readonly};
  } catch (const ArgumentError& error) {
    fail<ExchangeError>("the DLPack tensor is malformed: ", error.what());
  }
}

Tensor from_dlpack(DLManagedTensorVersioned* tensor) {
  auto owned = own(tensor);
  if (tensor->version.major != DLPACK_MAJOR_VERSION) {
    fail<ExchangeError>("the tensor has DLPack version ", tensor->version.major, '.',
                        tensor->version.minor, ", but tensorbus reads only 1.x");
  }
  return adopt(std::move(owned), tensor->flags);
}

Tensor from_dlpack(DLManagedTensor* tensor) { return adopt(own(tensor), 0); }

DLDevice to_dlpack(Device device) {
  return {static_cast<DLDeviceType>(device.kind()), device.index()};
}

DLDataType to_dlpack(DType dtype) {
  return {static_cast<std::uint8_t>(dtype.code), dtype.bits, dtype.lanes};
}

DLTensor borrow_as_dlpack(const TensorView& view) {
  return {.data = const_cast<void*>(view.data()),
          .device = to_dlpack(view.device()),
          .ndim = static_cast<std::int32_t>(view.rank()),
          .dtype = to_dlpack(view.dtype()),
          .shape = const_cast<std::int64_t*>(view.shape().data()),
          .strides = const_cast<std::int64_t*>(view.strides().data()),
          .byte_offset = 0};
}

DLManagedTensorVersioned* to_dlpack(const Tensor& tensor) {
  DLManagedTensorVersioned& managed = (new Exported<DLManagedTensorVersioned>(tensor))->managed;
  managed.version = {DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION};
  if (tensor.readonly()) managed.flags |= DLPACK_FLAG_BITMASK_READ_ONLY;
  if (tensor.dtype().padded) managed.flags |= DLPACK_FLAG_BITMASK_IS_SUBBYTE_TYPE_PADDED;
  return &managed;
}

DLManagedTensor* to_legacy_dlpack(const Tensor& tensor) {
  if (tensor.dtype().padded) {
    fail<ExchangeError>("a consumer from before DLPack 1.0 would misread ", tensor.dtype(),
                        " as packed: reinterpret the tensor as uint8");
  }
  return &(new Exported<DLManagedTensor>(tensor))->managed;
}

}  // namespace tensorbus
