#pragma once

#include "ort/api.hpp"
#include "ort/memory.hpp"

namespace tensorbus::provider {

/// MemcpyFromHost and MemcpyToHost, which ONNX Runtime puts where a model changes provider. Its own
/// versions of them leave the result of the first in host memory.
Api::Owned<OrtKernelRegistry> register_copy_kernels(Transfer& transfer);

}  // namespace tensorbus::provider
