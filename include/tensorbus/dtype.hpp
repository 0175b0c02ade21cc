#pragma once

#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <string>
#include <string_view>

#include "tensorbus/export.hpp"

namespace tensorbus {

/// The values are DLPack's.
enum class DTypeCode : std::uint8_t {
  signed_int = 0,
  unsigned_int = 1,
  floating = 2,
  opaque_handle = 3,
  bfloat = 4,
  complex = 5,
  boolean = 6,
  float8_e3m4 = 7,
  float8_e4m3 = 8,
  float8_e4m3b11fnuz = 9,
  float8_e4m3fn = 10,
  float8_e4m3fnuz = 11,
  float8_e5m2 = 12,
  float8_e5m2fnuz = 13,
  float8_e8m0fnu = 14,
  float6_e2m3fn = 15,
  float6_e3m2fn = 16,
  float4_e2m1fn = 17,
};

/// The type of one element, as DLPack describes it.
struct TENSORBUS_API DType {
  // Padded to a word, since six bytes would be passed piecewise through memory, which stalls.
  alignas(8) DTypeCode code = DTypeCode::unsigned_int;
  std::uint8_t bits = 8;
  std::uint16_t lanes = 1;
  /// For a type of less than a byte: each element has a byte to itself, as in ml_dtypes.
  bool padded = false;

  /// From what `name()` gives: NumPy's and ml_dtypes' names. Throws `ArgumentError`.
  static DType from_name(std::string_view name);
  std::string name() const;
  bool is_valid() const;

  /// The room that one element takes.
  constexpr std::size_t storage_bits() const { return padded ? 8 : std::size_t{bits} * lanes; }
  /// Elements share bytes, so they have no addresses of their own.
  constexpr bool is_packed() const { return storage_bits() % 8 != 0; }
  constexpr std::size_t itemsize() const { return (storage_bits() + 7) / 8; }

  friend constexpr bool operator==(DType, DType) = default;
};

TENSORBUS_API std::ostream& operator<<(std::ostream& out, DType dtype);

namespace dtypes {
inline constexpr DType boolean{DTypeCode::boolean, 8};
inline constexpr DType int8{DTypeCode::signed_int, 8};
inline constexpr DType int16{DTypeCode::signed_int, 16};
inline constexpr DType int32{DTypeCode::signed_int, 32};
inline constexpr DType int64{DTypeCode::signed_int, 64};
inline constexpr DType uint8{DTypeCode::unsigned_int, 8};
inline constexpr DType uint16{DTypeCode::unsigned_int, 16};
inline constexpr DType uint32{DTypeCode::unsigned_int, 32};
inline constexpr DType uint64{DTypeCode::unsigned_int, 64};
inline constexpr DType float16{DTypeCode::floating, 16};
inline constexpr DType float32{DTypeCode::floating, 32};
inline constexpr DType float64{DTypeCode::floating, 64};
inline constexpr DType bfloat16{DTypeCode::bfloat, 16};
inline constexpr DType complex64{DTypeCode::complex, 64};
inline constexpr DType complex128{DTypeCode::complex, 128};
}  // namespace dtypes

}  // namespace tensorbus
