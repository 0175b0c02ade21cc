#pragma once

#include <onnxruntime_c_api.h>

#include <array>
#include <optional>

#include "tensorbus/dtype.hpp"

namespace tensorbus::ort {
namespace detail {

struct SharedType {
  int element_type;  // A number, since older headers lack the newer names.
  DType dtype;
};

// ONNX Runtime names complex numbers too, but makes no tensors of them.
inline constexpr auto shared_types = std::to_array<SharedType>({
    {1, dtypes::float32},
    {2, dtypes::uint8},
    {3, dtypes::int8},
    {4, dtypes::uint16},
    {5, dtypes::int16},
    {6, dtypes::int32},
    {7, dtypes::int64},
    {9, dtypes::boolean},
    {10, dtypes::float16},
    {11, dtypes::float64},
    {12, dtypes::uint32},
    {13, dtypes::uint64},
    {16, dtypes::bfloat16},
    {17, {DTypeCode::float8_e4m3fn, 8}},
    {18, {DTypeCode::float8_e4m3fnuz, 8}},
    {19, {DTypeCode::float8_e5m2, 8}},
    {20, {DTypeCode::float8_e5m2fnuz, 8}},
    {21, {DTypeCode::unsigned_int, 4}},
    {22, {DTypeCode::signed_int, 4}},
    {23, {DTypeCode::float4_e2m1fn, 4}},
    {24, {DTypeCode::unsigned_int, 2}},
    {25, {DTypeCode::signed_int, 2}},
    {26, {DTypeCode::float8_e8m0fnu, 8}},
});

}  // namespace detail

/// Nothing for a dtype that ONNX Runtime lacks. Its types of less than a byte are the packed ones.
inline std::optional<ONNXTensorElementDataType> to_element_type(DType dtype) {
  for (const auto& shared : detail::shared_types) {
    if (shared.dtype == dtype) return static_cast<ONNXTensorElementDataType>(shared.element_type);
  }
  return {};
}

/// Nothing for strings and complex numbers.
inline std::optional<DType> to_dtype(ONNXTensorElementDataType element_type) {
  for (const auto& shared : detail::shared_types) {
    if (shared.element_type == element_type) return shared.dtype;
  }
  return {};
}

}  // namespace tensorbus::ort
