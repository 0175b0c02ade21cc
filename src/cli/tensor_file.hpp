#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tensorbus/tensor.hpp"

// Files that hold one tensor: .npy, JPEG and PNG, told apart by their content. Each function throws
// `Error` with the file and the cause.

namespace tensorbus::cli {

/// In shareable host memory. `raw_dtype` is the type of a .npy file that does not record its own.
Tensor load_tensor_file(const std::string& path, std::optional<DType> raw_dtype);

/// Throws what `load_tensor_file` would, short of decoding an image. For regular files.
void check_tensor_file(const std::string& path, std::optional<DType> raw_dtype);

/// The files of a folder that hold a tensor or are meant to, with "frame2" before "frame10".
/// Reports what else is there, unless it is hidden.
std::vector<std::string> tensor_files_in(const std::string& folder);

}  // namespace tensorbus::cli
