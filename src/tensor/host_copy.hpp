#pragma once

#include "tensorbus/view.hpp"

namespace tensorbus::detail {

/// Copies between two host layouts, which may overlap. The caller has checked that shapes and
/// dtypes are equal.
void copy_on_host(const TensorView& destination, const TensorView& source);

}  // namespace tensorbus::detail
