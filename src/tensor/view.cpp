#include "tensorbus/view.hpp"

#include <ostream>

#include "tensor/text.hpp"
#include "tensorbus/error.hpp"
#include "tensorbus/layout.hpp"
#include "tensorbus/tensor.hpp"

namespace tensorbus {

using detail::fail;

TensorView::TensorView(void* data, const Dims& shape, DType dtype, Device device)
    : TensorView(data, shape, contiguous_strides(shape), dtype, device) {}

TensorView::TensorView(void* data, const Dims& shape, const Dims& strides, DType dtype,
                       Device device)
    : data_(data), device_(device), dtype_(dtype), shape_(shape), strides_(strides) {
  if (!dtype.is_valid()) fail<ArgumentError>(dtype, " is no dtype that DLPack defines");
  size_ = element_count(shape);
  nbytes_ = byte_count(shape, dtype);
  byte_range(shape, strides, dtype);
  if (!data && size_ > 0) fail<ArgumentError>("a view of ", *this, " has a null pointer");
}

void* TensorView::mutable_data() const {
  if (readonly_) fail<ArgumentError>("cannot write to ", *this, ": it is read-only");
  return data_;
}

bool TensorView::is_contiguous() const {
  if (size_ == 0) return true;
  std::int64_t expected = 1;
  for (std::size_t axis = rank(); axis-- > 0;) {
    if (shape_[axis] != 1 && strides_[axis] != expected) return false;
    expected *= shape_[axis];
  }
  return true;
}

bool TensorView::is_fortran_contiguous() const {
  if (size_ == 0) return true;
  std::int64_t expected = 1;
  for (std::size_t axis = 0; axis < rank(); ++axis) {
    if (shape_[axis] != 1 && strides_[axis] != expected) return false;
    expected *= shape_[axis];
  }
  return true;
}

std::ostream& operator<<(std::ostream& out, const TensorView& view) {
  return out << view.dtype() << ' ' << view.shape() << " on " << view.device();
}

void* Tensor::mutable_data() const {
  if (storage_ && storage_->frozen()) {
    fail<ArgumentError>("cannot write to ", *this, ": it has been published, so it is read-only");
  }
  return TensorView::mutable_data();
}

}  // namespace tensorbus
