#pragma once

#include <cstddef>
#include <cstdint>
#include <iosfwd>

#include "tensorbus/device.hpp"
#include "tensorbus/dims.hpp"
#include "tensorbus/dtype.hpp"
#include "tensorbus/export.hpp"

namespace tensorbus {

namespace detail {
struct ViewAccess;
}

/// Borrowed memory with a dtype and a layout. It keeps nothing alive: `Tensor` does.
///
/// The constructors throw `ArgumentError` for a layout whose sizes overflow. A view made from a
/// pointer to const is read-only.
class TENSORBUS_API TensorView {
 public:
  /// An empty view, of shape [0].
  TensorView() : shape_{0}, strides_{1} {}
  TensorView(void* data, const Dims& shape, DType dtype, Device device = {});
  TensorView(void* data, const Dims& shape, const Dims& strides, DType dtype, Device device = {});
  /// From the arrays of a C interface.
  TensorView(void* data, std::size_t rank, const std::int64_t* shape, const std::int64_t* strides,
             DType dtype, Device device, bool readonly);
  TensorView(const void* data, const Dims& shape, DType dtype, Device device = {})
      : TensorView(const_cast<void*>(data), shape, dtype, device) {
    make_readonly();
  }
  TensorView(const void* data, const Dims& shape, const Dims& strides, DType dtype,
             Device device = {})
      : TensorView(const_cast<void*>(data), shape, strides, dtype, device) {
    make_readonly();
  }

  /// The first element.
  const void* data() const { return data_; }
  /// Throws `ArgumentError` if the view is read-only.
  void* mutable_data() const;

  const Dims& shape() const { return shape_; }
  /// In elements, not bytes.
  const Dims& strides() const { return strides_; }
  std::size_t rank() const { return shape_.size(); }
  DType dtype() const { return dtype_; }
  Device device() const { return device_; }
  bool readonly() const { return readonly_; }
  void make_readonly() { readonly_ = true; }

  /// The number of elements.
  std::int64_t size() const { return size_; }
  /// The bytes of the elements, without any gaps between them.
  std::size_t nbytes() const { return nbytes_; }
  /// Row-major with no gaps. The strides of axes of length 1 do not matter.
  bool is_contiguous() const;
  /// The same for column-major order.
  bool is_fortran_contiguous() const;

  // Other views of the same memory. These never copy: they throw `ArgumentError` where they would
  // have to, and for an axis or an index out of range.

  /// The elements `begin`, `begin + step`, ... of an axis, up to but not including `end`.
  /// Negative numbers do not count from the end: a reversal is `slice(axis, n - 1, -1, -1)`.
  TensorView slice(std::size_t axis, std::int64_t begin, std::int64_t end,
                   std::int64_t step = 1) const;
  /// One position of an axis, without that axis.
  TensorView select(std::size_t axis, std::int64_t index) const;
  /// Axis `i` of the result is axis `axes[i]` of this view.
  TensorView permute(const Dims& axes) const;
  /// The same elements in row-major order. One extent may be -1.
  TensorView reshape(const Dims& shape) const;
  /// By NumPy's rules. The result is read-only if it repeats elements.
  TensorView broadcast_to(const Dims& shape) const;
  /// The same bytes as another dtype. For one of another size the last axis must have no gaps, and
  /// its length changes.
  TensorView reinterpret(DType dtype) const;
  /// Any layout inside the bytes that this view spans. `offset` counts elements from its first.
  TensorView as_strided(const Dims& shape, const Dims& strides, std::int64_t offset = 0) const;

 private:
  friend struct detail::ViewAccess;

  void check_and_measure();
  TensorView with_layout(const Dims& shape, const Dims& strides, std::int64_t offset,
                         DType dtype) const;

  void* data_ = nullptr;
  std::int64_t size_ = 0;
  std::size_t nbytes_ = 0;
  Device device_;
  DType dtype_;
  bool readonly_ = false;
  Dims shape_;
  Dims strides_;
};

/// Prints as "float32 [1, 3, 224, 224] on cuda:0".
TENSORBUS_API std::ostream& operator<<(std::ostream& out, const TensorView& view);

}  // namespace tensorbus
