#pragma once

#include <cstddef>
#include <cstdint>

namespace tensorbus::provider {

/// A boolean is one byte: any but 0 reads as true, and true is written as 1.
enum class DType : std::uint8_t {
  other,
  float32,
  float16,
  bfloat16,
  float64,
  boolean,
  uint8,
  int8,
  uint16,
  int16,
  int32,
  uint32,
  int64,
};

std::size_t size_of(DType dtype);
const char* name_of(DType dtype);
/// From the number that ONNX gives a type.
DType dtype_from_onnx(std::int64_t number);

inline bool is_float(DType dtype) { return dtype >= DType::float32 && dtype <= DType::float64; }
inline bool is_integer(DType dtype) { return dtype >= DType::uint8; }

/// The type in which an element is computed: float32, float64, boolean, int32 or int64.
inline DType held_as(DType dtype) {
  if (dtype == DType::float16 || dtype == DType::bfloat16) return DType::float32;
  if (dtype == DType::uint32) return DType::int64;
  return is_integer(dtype) && dtype < DType::int32 ? DType::int32 : dtype;
}

}  // namespace tensorbus::provider
