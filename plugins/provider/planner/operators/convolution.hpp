// What plain and transposed convolutions share.
#pragma once

#include <array>

#include "planner/operators/window.hpp"

namespace tensorbus::provider {

/// One spatial axis is an image of height 1.
inline Tensor as_image(const Tensor& x) { return x.rank() == 3 ? x.split(1, 1) : x; }
/// Of images, in the node's groups, and without its bias.
Tensor convolve(Lowering& n, const Tensor& x, const Tensor& filters, std::array<Sweep, 2> sweeps);
Tensor with_bias(Lowering& n, const Tensor& y);
void check_filters(const Lowering& n, bool fit);

Tensor transposed_convolution(Lowering& n);

}  // namespace tensorbus::provider
