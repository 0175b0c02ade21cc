#pragma once

#include "tensorbus/vision.hpp"
#include "vision/rows.hpp"

namespace tensorbus::vision {

inline constexpr int most_threads = 64;

/// `preprocess`, with a choice of the host's inner loops.
Geometry preprocess_with(const RowKernels& kernels, const Tensor& input, const Tensor& frame,
                         const PreprocessOptions& options, const Stream& stream);

}  // namespace tensorbus::vision
