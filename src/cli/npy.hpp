#pragma once

#include <optional>
#include <string>

#include "tensorbus/tensor.hpp"

// NumPy's .npy files, versions 1 to 3. Each function throws `Error` with the file and the cause.

namespace tensorbus::cli {

/// The array, row-major and in this machine's byte order, in shareable host memory.
/// `raw_dtype` is the type of a file that does not record its own.
Tensor load_npy(const std::string& path, std::optional<DType> raw_dtype = {});

/// Throws what `load_npy` would, without reading the data. For regular files.
void check_npy(const std::string& path, std::optional<DType> raw_dtype = {});

/// Writes a contiguous host tensor to a new file. False, with nothing done, if the file exists.
bool save_npy(const std::string& path, const TensorView& tensor);

}  // namespace tensorbus::cli
