#pragma once

#include "tensorbus/view.hpp"

namespace tensorbus::detail {

/// What the bus needs of a view, beyond its public face.
struct ViewAccess {
  /// Keeps the layout, which then needs no second check. `data` is not null.
  static void move(TensorView& view, const void* data, Device device) {
    view.data_ = const_cast<void*>(data);
    view.device_ = device;
  }
};

}  // namespace tensorbus::detail
