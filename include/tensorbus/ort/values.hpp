#pragma once

#include <onnxruntime_c_api.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <sstream>
#include <string>
#include <string_view>
#include <tuple>

#include "tensorbus/error.hpp"
#include "tensorbus/ort/dtypes.hpp"
#include "tensorbus/stream.hpp"
#include "tensorbus/tensor.hpp"

// Between tensors and OrtValues, for <tensorbus/ort.hpp> and `Model`. Each function is given the
// API, since a process may hold two ONNX Runtimes. Nothing here is part of the public interface.

namespace tensorbus::ort::detail {

inline constexpr std::uint32_t nvidia_vendor_id = 0x10DE;

template <class Exception, class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void refuse(const Parts&... parts) {
  std::ostringstream text;
  (text << ... << parts);
  throw Exception(text.str());
}

/// The owner of one of ONNX Runtime's objects, with the function that releases it.
template <class T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

/// Consumes `status`, and gives its message; empty for success.
inline std::string message_of(const OrtApi& api, OrtStatus* status) {
  if (!status) return {};
  const Owned<OrtStatus> owner(status, api.ReleaseStatus);
  std::string message = api.GetErrorMessage(status);
  message.erase(message.find_last_not_of(" \n") + 1);
  return message.empty() ? "no reason was given" : message;
}

inline void check(const OrtApi& api, OrtStatus* status, std::string_view action) {
  if (status) refuse<Error>("ONNX Runtime cannot ", action, ": ", message_of(api, status));
}

inline Owned<OrtMemoryInfo> memory_info(const OrtApi& api, Device device) {
  OrtMemoryInfo* info = nullptr;
  check(api,
        device.is_cpu() ? api.CreateCpuMemoryInfo(OrtDeviceAllocator, OrtMemTypeDefault, &info)
                        : api.CreateMemoryInfo_V2(
                              "Cuda", OrtMemoryInfoDeviceType_GPU, nvidia_vendor_id, device.index(),
                              OrtDeviceMemoryType_DEFAULT, 0, OrtDeviceAllocator, &info),
        "describe a device");
  return {info, api.ReleaseMemoryInfo};
}

/// Nothing for the memory of another kind of device.
inline std::optional<Device> device_of(const OrtApi& api, const OrtMemoryInfo* info) {
  OrtMemoryInfoDeviceType type{};
  api.MemoryInfoGetDeviceType(info, &type);
  if (type == OrtMemoryInfoDeviceType_CPU ||
      api.MemoryInfoGetDeviceMemType(info) == OrtDeviceMemoryType_HOST_ACCESSIBLE) {
    return Device::cpu();
  }
  const char* name = "";
  int index = 0;
  check(api, api.MemoryInfoGetName(info, &name), "name a device");
  check(api, api.MemoryInfoGetId(info, &index), "name a device");
  if (api.MemoryInfoGetVendorId(info) != nvidia_vendor_id && std::string_view(name) != "Cuda") {
    return {};
  }
  return Device::cuda(index);
}

struct TypeAndShape {
  ONNXTensorElementDataType type{};
  Dims shape;
};

inline TypeAndShape type_and_shape(const OrtApi& api, const OrtTensorTypeAndShapeInfo* info) {
  TypeAndShape result;
  std::size_t rank = 0;
  check(api, api.GetTensorElementType(info, &result.type), "read a type");
  check(api, api.GetDimensionsCount(info, &rank), "read a shape");
  result.shape.resize(rank);
  check(api, api.GetDimensions(info, result.shape.data(), rank), "read a shape");
  return result;
}

inline TypeAndShape type_and_shape(const OrtApi& api, const OrtValue* value) {
  OrtTensorTypeAndShapeInfo* info = nullptr;
  check(api, api.GetTensorTypeAndShape(value, &info), "describe a value");
  const Owned<OrtTensorTypeAndShapeInfo> owner(info, api.ReleaseTensorTypeAndShapeInfo);
  return type_and_shape(api, info);
}

inline ONNXTensorElementDataType require_element_type(DType dtype) {
  if (const auto type = to_element_type(dtype)) return *type;
  refuse<ExchangeError>("ONNX Runtime has no tensors of ", dtype,
                        dtype.padded ? ": it packs several such elements into each byte" : "");
}

/// The number by which to make a tensor of `dtype`. Up to version 1.30, the numbers from 24 on mean
/// one type when a tensor is made and another when it is described, so those are tried out.
inline ONNXTensorElementDataType creation_type(const OrtApi& api, DType dtype) {
  constexpr int first_unsettled = 24;
  const auto wanted = require_element_type(dtype);
  if (wanted < first_unsettled) return wanted;
  for (const SharedType& candidate : shared_types) {
    if (candidate.element_type < first_unsettled) continue;
    const auto type = static_cast<ONNXTensorElementDataType>(candidate.element_type);
    const std::int64_t no_elements = 0;
    OrtValue* value = nullptr;
    message_of(api, api.CreateTensorWithDataAsOrtValue(memory_info(api, {}).get(), nullptr, 0,
                                                       &no_elements, 1, type, &value));
    const Owned<OrtValue> owner(value, api.ReleaseValue);
    if (value && type_and_shape(api, value).type == wanted) return type;
  }
  refuse<ExchangeError>("this version of ONNX Runtime has no tensors of ", dtype);
}

inline bool is_aligned(const TensorView& tensor) {
  // Every item size that ONNX Runtime has is a power of two.
  const std::size_t mask = tensor.dtype().itemsize() - 1;
  return (reinterpret_cast<std::uintptr_t>(tensor.data()) & mask) == 0 || tensor.size() == 0;
}

/// Throws `ExchangeError` unless ONNX Runtime can use the memory as it is.
inline void require_plain_layout(const TensorView& tensor) {
  if (!tensor.is_contiguous()) {
    refuse<ExchangeError>("ONNX Runtime needs contiguous memory, but ", tensor, " has the strides ",
                          tensor.strides(), ". Copy it into a contiguous tensor first");
  }
  if (!is_aligned(tensor)) {
    refuse<ExchangeError>(tensor, " is misaligned: its address or offset must be a multiple of ",
                          tensor.dtype().itemsize(), " bytes");
  }
}

/// Throws `ArgumentError` unless `stream` is of the tensor's device.
inline void require_same_device(const TensorView& tensor, const Stream& stream) {
  if (stream.device() != tensor.device()) {
    refuse<ArgumentError>("the stream is of ", stream.device(), ", but the tensor is ", tensor,
                          ". Copy it there, or have the subscriber do so by naming that device");
  }
}

/// A value that holds a share of the tensor's memory, as do ONNX Runtime's copies of that value.
inline Owned<OrtValue> owning_value(const OrtApi& api, const Tensor& tensor) {
  struct Share : OrtAllocator {
    Tensor tensor;
    Owned<OrtMemoryInfo> info;
  };
  const auto type = creation_type(api, tensor.dtype());
  require_plain_layout(tensor);
  auto share = std::make_unique<Share>(Share{{}, tensor, memory_info(api, tensor.device())});
  share->version = 1;  // Only `Free` and `Info` are called.
  share->Free = [](OrtAllocator* self, void*) { delete static_cast<Share*>(self); };
  share->Info = [](const OrtAllocator* self) -> const OrtMemoryInfo* {
    return static_cast<const Share*>(self)->info.get();
  };
  // ONNX Runtime refuses a null pointer here, even for a tensor with no elements.
  void* data = tensor.size() > 0 || tensor.data() ? const_cast<void*>(tensor.data()) : share.get();
  OrtValue* value = nullptr;
  check(api,
        api.CreateTensorWithDataAndDeleterAsOrtValue(
            share.get(), data, tensor.nbytes(), tensor.shape().data(), tensor.rank(), type, &value),
        "wrap a tensor");
  std::ignore = share.release();
  return {value, api.ReleaseValue};
}

/// The memory of a value. Throws for one that is not a tensor of numbers on the CPU or on CUDA.
inline TensorView view_of(const OrtApi& api, const OrtValue* value) {
  int is_tensor = 0;
  if (value) check(api, api.IsTensor(value, &is_tensor), "describe a value");
  if (!is_tensor) refuse<ArgumentError>("the OrtValue holds no tensor");
  const auto [type, shape] = type_and_shape(api, value);
  const auto dtype = to_dtype(type);
  if (!dtype) refuse<ExchangeError>("the OrtValue holds no numbers: its element type is ", type);
  const OrtMemoryInfo* info = nullptr;
  const void* data = nullptr;
  check(api, api.GetTensorMemoryInfo(value, &info), "locate a value");
  check(api, api.GetTensorData(value, &data), "locate a value");
  const auto device = device_of(api, info);
  if (!device) refuse<ExchangeError>("the OrtValue lies neither on the CPU nor on a CUDA device");
  return {data, shape, *dtype, *device};
}

}  // namespace tensorbus::ort::detail
