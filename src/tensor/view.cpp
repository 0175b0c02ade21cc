#include "tensorbus/view.hpp"

#include <optional>
#include <ostream>

#include "tensor/text.hpp"
#include "tensorbus/error.hpp"
#include "tensorbus/layout.hpp"
#include "tensorbus/tensor.hpp"
#include "tensorbus/typed_view.hpp"

namespace tensorbus {
namespace {

using detail::fail;

/// One pass, for the usual layout: not empty, and too far from 63 bits for any size to overflow.
std::optional<std::int64_t> quick_element_count(const Dims& shape, const Dims& strides) {
  constexpr std::int64_t far = std::int64_t{1} << 48;
  if (shape.size() != strides.size()) return {};
  std::int64_t count = 1;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    std::int64_t reach = 0;
    if (shape[axis] <= 0 || __builtin_mul_overflow(count, shape[axis], &count) ||
        __builtin_mul_overflow(shape[axis], strides[axis], &reach) || reach > far || reach < -far) {
      return {};
    }
  }
  return count <= far ? std::optional(count) : std::nullopt;
}

}  // namespace

TensorView::TensorView(void* data, const Dims& shape, DType dtype, Device device)
    : TensorView(data, shape, contiguous_strides(shape), dtype, device) {}

TensorView::TensorView(void* data, const Dims& shape, const Dims& strides, DType dtype,
                       Device device)
    : data_(data), device_(device), dtype_(dtype), shape_(shape), strides_(strides) {
  check_and_measure();
}

TensorView::TensorView(void* data, std::size_t rank, const std::int64_t* shape,
                       const std::int64_t* strides, DType dtype, Device device, bool readonly)
    : data_(data),
      device_(device),
      dtype_(dtype),
      readonly_(readonly),
      shape_(std::span(shape, rank)),
      strides_(std::span(strides, rank)) {
  check_and_measure();
}

void TensorView::check_and_measure() {
  if (!dtype_.is_valid()) fail<ArgumentError>(dtype_, " is no dtype that DLPack defines");
  if (const auto count = quick_element_count(shape_, strides_); count && dtype_.lanes == 1) {
    size_ = *count;
    nbytes_ = (size_ * dtype_.storage_bits() + 7) / 8;
  } else {
    size_ = element_count(shape_);
    nbytes_ = byte_count(shape_, dtype_);
    byte_range(shape_, strides_, dtype_);
  }
  if (!data_ && size_ > 0) fail<ArgumentError>("a view of ", *this, " has a null pointer");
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

void detail::require_layout(const TensorView& view, DType dtype, std::size_t rank,
                            std::size_t address_multiple) {
  if (view.dtype() != dtype || view.rank() != rank) {
    fail<ArgumentError>("expected ", dtype, " with ", rank, " axes, but got ", view);
  }
  if (view.size() > 0 && reinterpret_cast<std::uintptr_t>(view.data()) % address_multiple != 0) {
    fail<ArgumentError>(view, " lies at ", view.data(), ", which is no multiple of ",
                        address_multiple, ": copy it into a new tensor first");
  }
}

}  // namespace tensorbus
