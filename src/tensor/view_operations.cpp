#include <algorithm>
#include <bitset>
#include <optional>

#include "tensor/text.hpp"
#include "tensorbus/error.hpp"
#include "tensorbus/layout.hpp"
#include "tensorbus/view.hpp"

namespace tensorbus {
namespace {

using detail::fail;

std::int64_t extent_of(const TensorView& view, std::size_t axis) {
  if (axis >= view.rank()) fail<ArgumentError>(view, " has no axis ", axis);
  return view.shape()[axis];
}

std::int64_t bits_of(DType dtype) { return static_cast<std::int64_t>(dtype.storage_bits()); }

/// Saturates at 0: only a stride that is never stepped along can overflow.
std::int64_t product_or_zero(std::int64_t a, std::int64_t b) {
  std::int64_t product = 0;
  return __builtin_mul_overflow(a, b, &product) ? 0 : product;
}

/// `count` elements of `from` as a number of elements of `to`, if that is a whole one.
std::optional<std::int64_t> convert_count(std::int64_t count, DType from, DType to) {
  std::int64_t bits = 0;
  if (__builtin_mul_overflow(count, bits_of(from), &bits) || bits % bits_of(to) != 0) return {};
  return bits / bits_of(to);
}

Dims infer_extent(const TensorView& view, const Dims& asked) {
  Dims shape = asked;
  auto* unknown = std::ranges::find(shape, -1);
  if (unknown != shape.end()) {
    if (std::ranges::count(shape, -1) > 1) {
      fail<ArgumentError>("the shape ", asked, " may have only one extent of -1");
    }
    *unknown = 1;
    const std::int64_t known = element_count(shape);
    if (known == 0) fail<ArgumentError>("-1 could be any extent in the empty shape ", asked);
    *unknown = view.size() / known;
  }
  if (element_count(shape) != view.size()) {
    fail<ArgumentError>("cannot reshape ", view, " to ", asked, ": the sizes differ");
  }
  return shape;
}

/// Walks both shapes from the back. Each new axis is cut from a run of evenly spaced elements, and
/// a run that is too short is joined to the next old axis, which must continue it.
std::optional<Dims> reshaped_strides(const TensorView& view, const Dims& shape) {
  Dims strides = shape;
  std::size_t old_axis = view.rank();
  std::int64_t run_length = 1;
  std::int64_t run_stride = 1;
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    while (run_length % shape[axis] != 0) {
      --old_axis;
      const std::int64_t extent = view.shape()[old_axis];
      const std::int64_t stride = view.strides()[old_axis];
      if (extent == 1) continue;
      if (run_length == 1) {
        run_stride = stride;
      } else if (stride % run_length != 0 || stride / run_length != run_stride) {
        return {};
      }
      run_length *= extent;
    }
    strides[axis] = run_stride;
    run_length /= shape[axis];
    run_stride = product_or_zero(run_stride, shape[axis]);
  }
  return strides;
}

}  // namespace

TensorView TensorView::with_layout(const Dims& shape, const Dims& strides, std::int64_t offset,
                                   DType dtype) const {
  auto* data = static_cast<std::byte*>(data_);
  if (element_count(shape) > 0) {
    if (dtype_.is_packed() && offset % 8 * bits_of(dtype_) % 8 != 0) {
      fail<ArgumentError>("a view of ", *this, " cannot start inside a byte, at element ", offset);
    }
    data += offset / 8 * bits_of(dtype_) + offset % 8 * bits_of(dtype_) / 8;
  }
  TensorView view(data, shape, strides, dtype, device_);
  view.readonly_ = readonly_;
  return view;
}

TensorView TensorView::slice(std::size_t axis, std::int64_t begin, std::int64_t end,
                             std::int64_t step) const {
  const std::int64_t extent = extent_of(*this, axis);
  if (step == 0) fail<ArgumentError>("the step of a slice cannot be 0");
  const std::int64_t lowest = step > 0 ? 0 : -1;
  if (std::min(begin, end) < lowest || std::max(begin, end) > lowest + extent) {
    fail<ArgumentError>("the slice from ", begin, " to ", end, " is outside axis ", axis, " of ",
                        *this);
  }
  const bool empty = step > 0 ? begin >= end : begin <= end;
  Dims shape = shape_;
  Dims strides = strides_;
  shape[axis] = empty ? 0 : (end - begin - (step > 0 ? 1 : -1)) / step + 1;
  if (!empty) strides[axis] = product_or_zero(strides_[axis], step);
  return with_layout(shape, strides, product_or_zero(begin, strides_[axis]), dtype_);
}

TensorView TensorView::select(std::size_t axis, std::int64_t index) const {
  if (index < 0 || index >= extent_of(*this, axis)) {
    fail<ArgumentError>("the index ", index, " is outside axis ", axis, " of ", *this);
  }
  Dims shape;
  Dims strides;
  for (std::size_t kept = 0; kept < rank(); ++kept) {
    if (kept == axis) continue;
    shape.push_back(shape_[kept]);
    strides.push_back(strides_[kept]);
  }
  return with_layout(shape, strides, product_or_zero(index, strides_[axis]), dtype_);
}

TensorView TensorView::permute(const Dims& axes) const {
  Dims shape;
  Dims strides;
  std::bitset<max_rank> seen;
  for (const std::int64_t number : axes) {
    const auto axis = static_cast<std::size_t>(number);
    if (axis >= rank()) continue;
    seen.set(axis);
    shape.push_back(shape_[axis]);
    strides.push_back(strides_[axis]);
  }
  if (axes.size() != rank() || seen.count() != rank()) {
    fail<ArgumentError>("the axes ", axes, " must name each axis of ", *this, " once");
  }
  return with_layout(shape, strides, 0, dtype_);
}

TensorView TensorView::reshape(const Dims& shape) const {
  const Dims whole = infer_extent(*this, shape);
  const auto strides = is_contiguous() ? contiguous_strides(whole) : reshaped_strides(*this, whole);
  if (!strides) {
    fail<ArgumentError>("cannot reshape ", *this, " with strides ", strides_, " to ", shape,
                        " without a copy: copy it into a contiguous tensor first");
  }
  return with_layout(whole, *strides, 0, dtype_);
}

TensorView TensorView::broadcast_to(const Dims& shape) const {
  Dims strides;
  strides.resize(shape.size());
  bool fits = shape.size() >= rank();
  for (std::size_t axis = 0; fits && axis < rank(); ++axis) {
    const std::size_t target = shape.size() - rank() + axis;
    if (shape_[axis] == shape[target]) strides[target] = strides_[axis];
    fits = shape_[axis] == shape[target] || shape_[axis] == 1;
  }
  if (!fits) fail<ArgumentError>("cannot broadcast ", *this, " to ", shape);
  TensorView view = with_layout(shape, strides, 0, dtype_);
  if (view.size_ > size_) view.make_readonly();
  return view;
}

TensorView TensorView::reinterpret(DType dtype) const {
  if (!dtype.is_valid()) fail<ArgumentError>(dtype, " is no dtype that DLPack defines");
  if (bits_of(dtype) == bits_of(dtype_)) return with_layout(shape_, strides_, 0, dtype);
  const auto refuse = [&](const char* reason) {
    fail<ArgumentError>("cannot reinterpret ", *this, " with strides ", strides_, " as ", dtype,
                        ": ", reason);
  };
  if (rank() == 0) refuse("it has no axis whose length could change");
  const std::size_t last = rank() - 1;
  if (size_ > 0 && shape_[last] > 1 && strides_[last] != 1) {
    refuse("its last axis is not contiguous");
  }
  const auto length = convert_count(shape_[last], dtype_, dtype);
  if (!length) refuse("its last axis holds no whole number of those");
  Dims shape = shape_;
  Dims strides = strides_;
  shape[last] = *length;
  strides[last] = 1;
  for (std::size_t axis = 0; axis < last; ++axis) {
    const auto stride = convert_count(strides_[axis], dtype_, dtype);
    if (!stride && size_ > 0 && shape_[axis] > 1) refuse("a stride is no whole number of those");
    strides[axis] = stride.value_or(0);
  }
  return with_layout(shape, strides, 0, dtype);
}

TensorView TensorView::as_strided(const Dims& shape, const Dims& strides,
                                  std::int64_t offset) const {
  // With one-byte elements, a range of bytes is one of elements.
  const ByteRange allowed = byte_range(shape_, strides_, dtypes::uint8);
  const ByteRange wanted = byte_range(shape, strides, dtypes::uint8);
  const bool inside = offset >= allowed.begin && offset < allowed.end &&
                      wanted.begin >= allowed.begin - offset && wanted.end <= allowed.end - offset;
  if (!inside && element_count(shape) > 0) {
    fail<ArgumentError>("the shape ", shape, " with strides ", strides, " at offset ", offset,
                        " reaches outside ", *this);
  }
  return with_layout(shape, strides, offset, dtype_);
}

}  // namespace tensorbus
