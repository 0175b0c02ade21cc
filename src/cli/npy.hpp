#pragma once

#include <cstdio>
#include <optional>
#include <string>
#include <string_view>

#include "tensorbus/tensor.hpp"

// NumPy's .npy files, versions 1 to 3. Each function throws `Error` with the cause.

namespace tensorbus::cli {

inline constexpr std::string_view npy_magic = "\x93NUMPY";

/// The array of a file that has been read up to the end of its magic: row-major and in this
/// machine's byte order, in shareable host memory. `raw_dtype` is the type of a file that does not
/// record its own.
Tensor read_npy(std::FILE* file, std::optional<DType> raw_dtype);

/// Throws what `read_npy` would, without reading the data. For regular files.
void check_npy(std::FILE* file, std::optional<DType> raw_dtype);

/// Writes a contiguous host tensor to a new file. False, with nothing done, if the file exists.
bool save_npy(const std::string& path, const TensorView& tensor);

}  // namespace tensorbus::cli
