#pragma once

#include "tensor_object.hpp"

namespace tensorbus::python {

/// If `array` is a `tb.Tensor` on the stream's GPU, whoever it is exported to from now on waits for
/// `stream`. That must already be ordered after the tensor's earlier stream.
inline void set_writer(nb::handle array, const Stream& stream) {
  if (!is_tensor_object(array)) return;
  Viewed& viewed = reinterpret_cast<TensorObject*>(array.ptr())->viewed;
  if (stream && stream.device() == viewed.tensor.device()) viewed.stream = stream;
}

}  // namespace tensorbus::python
