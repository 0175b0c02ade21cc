#include "tensorbus/dtype.hpp"

#include <array>
#include <charconv>
#include <ostream>

#include "tensor/text.hpp"
#include "tensorbus/error.hpp"

namespace tensorbus {
namespace {

struct Scalar {
  std::string_view name;
  DTypeCode code;
  std::uint8_t bits;
};

using enum DTypeCode;
constexpr auto scalars = std::to_array<Scalar>({
    {"uint8", unsigned_int, 8},
    {"float32", floating, 32},
    {"float16", floating, 16},
    {"float64", floating, 64},
    {"bfloat16", bfloat, 16},
    {"bool", boolean, 8},
    {"int8", signed_int, 8},
    {"int16", signed_int, 16},
    {"int32", signed_int, 32},
    {"int64", signed_int, 64},
    {"uint16", unsigned_int, 16},
    {"uint32", unsigned_int, 32},
    {"uint64", unsigned_int, 64},
    {"complex32", complex, 32},
    {"complex64", complex, 64},
    {"complex128", complex, 128},
    {"int1", signed_int, 1},
    {"int2", signed_int, 2},
    {"int4", signed_int, 4},
    {"uint1", unsigned_int, 1},
    {"uint2", unsigned_int, 2},
    {"uint4", unsigned_int, 4},
    {"float8_e3m4", float8_e3m4, 8},
    {"float8_e4m3", float8_e4m3, 8},
    {"float8_e4m3b11fnuz", float8_e4m3b11fnuz, 8},
    {"float8_e4m3fn", float8_e4m3fn, 8},
    {"float8_e4m3fnuz", float8_e4m3fnuz, 8},
    {"float8_e5m2", float8_e5m2, 8},
    {"float8_e5m2fnuz", float8_e5m2fnuz, 8},
    {"float8_e8m0fnu", float8_e8m0fnu, 8},
    {"float6_e2m3fn", float6_e2m3fn, 6},
    {"float6_e3m2fn", float6_e3m2fn, 6},
    {"float4_e2m1fn", float4_e2m1fn, 4},
    {"handle", opaque_handle, 64},
});

// A plain sub-byte name means what it does in ml_dtypes: a byte to each element.
constexpr std::string_view packed_suffix = "_packed";
constexpr std::string_view lanes_mark = "_x";

const Scalar* find_scalar(DType dtype) {
  for (const Scalar& scalar : scalars) {
    if (scalar.code == dtype.code && scalar.bits == dtype.bits) return &scalar;
  }
  return nullptr;
}

// Every view that is made asks, so the answer is tabulated by code and bits.
constexpr auto is_scalar = [] {
  std::array<std::array<bool, 129>, static_cast<std::size_t>(float4_e2m1fn) + 1> table{};
  for (const Scalar& scalar : scalars)
    table[static_cast<std::size_t>(scalar.code)][scalar.bits] = true;
  return table;
}();

}  // namespace

bool DType::is_valid() const {
  const auto row = static_cast<std::size_t>(code);
  const bool known = row < is_scalar.size() && bits < is_scalar[row].size() && is_scalar[row][bits];
  return known && lanes > 0 && (!padded || (bits < 8 && lanes == 1));
}

std::string DType::name() const {
  if (!is_valid()) {
    return detail::concat("(code ", static_cast<int>(code), ", ", int{bits}, " bits, ", lanes,
                          " lanes)");
  }
  std::string text(find_scalar(*this)->name);
  if (lanes > 1) return detail::concat(text, lanes_mark, lanes);
  if (bits < 8 && !padded) text += packed_suffix;
  return text;
}

DType DType::from_name(std::string_view name) {
  for (const Scalar& scalar : scalars) {
    if (!name.starts_with(scalar.name)) continue;
    const std::string_view rest = name.substr(scalar.name.size());
    DType dtype{scalar.code, scalar.bits, 1, scalar.bits < 8 && rest.empty()};
    if (rest.empty() || (rest == packed_suffix && scalar.bits < 8)) return dtype;
    if (!rest.starts_with(lanes_mark)) continue;
    const char* end = rest.data() + rest.size();
    const auto parsed = std::from_chars(rest.data() + lanes_mark.size(), end, dtype.lanes);
    if (parsed.ec == std::errc{} && parsed.ptr == end && dtype.lanes > 1) return dtype;
  }
  detail::fail<ArgumentError>(detail::quote(name),
                              " is no dtype: use a name such as uint8, float32 or bfloat16");
}

std::ostream& operator<<(std::ostream& out, DType dtype) { return out << dtype.name(); }

}  // namespace tensorbus
