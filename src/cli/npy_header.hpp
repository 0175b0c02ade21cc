#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "tensorbus/dims.hpp"
#include "tensorbus/dtype.hpp"

// The text at the start of a .npy file: a Python dict with `descr`, `fortran_order` and `shape`.

namespace tensorbus::cli {

struct NpyHeader {
  DType dtype;
  Dims shape;
  bool fortran_order = false;
  bool foreign_byte_order = false;
};

/// NumPy saves the types of ml_dtypes as raw bytes; `raw_dtype` says what those are.
/// Throws `Error` with a cause that reads on from the file's name.
NpyHeader parse_npy_header(std::string_view text, std::optional<DType> raw_dtype);

/// Throws `Error` for elements that share bytes.
std::string format_npy_header(const Dims& shape, DType dtype);

}  // namespace tensorbus::cli
