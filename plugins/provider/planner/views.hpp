// How strided views relate to each other.
#pragma once

#include <optional>

#include "planner/tensor.hpp"

namespace tensorbus::provider {

/// The same elements in the same row-major order under another shape, if strides can say that.
std::optional<Tensor> view_as(const Tensor& tensor, const Dims& shape);

/// `layout` covers a buffer densely, and `target` has its shape. The result has the shape of
/// `view`, and wherever `view` names the element that `layout` has at some position, the result
/// names the one that `target` has there. Nothing if strides cannot say that.
std::optional<Tensor> compose(const Tensor& view, const Tensor& layout, const Tensor& target);

/// False only if two views of one buffer surely have no element in common.
bool may_overlap(const Tensor& a, const Tensor& b);

}  // namespace tensorbus::provider
