// Compiling generated kernels. It needs neither a GPU nor the toolkit's headers.
#pragma once

#include <string>

namespace tensorbus::provider::cuda {

/// An image for cuModuleLoadData: machine code, or PTX for a GPU that is newer than NVRTC. Any
/// thread may call it. Throws std::runtime_error with the compiler's messages.
std::string compile(const std::string& source, int capability);

/// Changes whenever the same source may give another image.
std::string compiler_identity();

}  // namespace tensorbus::provider::cuda
