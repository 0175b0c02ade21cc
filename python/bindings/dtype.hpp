#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "convert.hpp"

// The ways in which Python's protocols spell a dtype.

namespace tensorbus::python {

/// A dtype as its producer stores it.
struct StoredType {
  DType dtype;
  bool swapped = false;  // In the other byte order than this machine's.
};

/// From a `numpy.dtype`. Nothing for one that DLPack has no code for.
std::optional<StoredType> parse_numpy_dtype(nb::handle dtype);
/// From the array interfaces' "<f4".
std::optional<StoredType> parse_typestr(std::string_view typestr);
/// From the buffer protocol's "<f".
std::optional<StoredType> parse_buffer_format(std::string_view format, std::size_t itemsize);

/// Null for a dtype that the buffer protocol and the array interfaces cannot spell.
const char* buffer_format(DType dtype);
/// For a dtype that has a `buffer_format`.
std::string typestr(DType dtype);

}  // namespace tensorbus::python
