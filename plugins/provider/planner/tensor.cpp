#include "planner/tensor.hpp"

#include <algorithm>
#include <numeric>
#include <ranges>
#include <stdexcept>

#include "tensor/text.hpp"

namespace tensorbus::provider {

using detail::fail;

std::int64_t count_of(const Dims& shape) {
  if (shape.size() > max_rank) {
    fail<std::invalid_argument>("the shape ", to_string(shape), " has more than ", max_rank,
                                " dimensions");
  }
  // Zeros are left out of the limit, so that the strides of an empty tensor cannot overflow.
  std::int64_t count = 1;
  bool empty = false;
  for (const std::int64_t extent : shape) {
    if (extent < 0) fail<std::invalid_argument>("the shape ", to_string(shape), " is negative");
    empty |= extent == 0;
    if (extent > max_elements / count) {
      fail<std::invalid_argument>("the shape ", to_string(shape), " has more than ", max_elements,
                                  " elements; run it in smaller batches");
    }
    count *= std::max<std::int64_t>(extent, 1);
  }
  return empty ? 0 : count;
}

std::string to_string(const Dims& dims) {
  std::string text;
  for (const std::int64_t dim : dims) text += (text.empty() ? "" : ", ") + std::to_string(dim);
  return "[" + text + "]";
}

Dims broadcast(const Dims& a, const Dims& b) {
  if (a.size() < b.size()) return broadcast(b, a);
  Dims shape = a;
  for (std::size_t i = 0; i < b.size(); ++i) {
    std::int64_t& extent = shape[a.size() - b.size() + i];
    if (extent == 1) extent = b[i];
    if (b[i] != extent && b[i] != 1) {
      fail<std::invalid_argument>("the shapes ", to_string(a), " and ", to_string(b),
                                  " do not broadcast");
    }
  }
  return shape;
}

Dims row_major(std::size_t rank) {
  Dims order(rank);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

Dims joined(Dims front, const Dims& back) {
  front.insert(front.end(), back.begin(), back.end());
  return front;
}

Dims part_of(const Dims& dims, std::size_t first, std::size_t end) {
  const auto at = [&](std::size_t i) {
    return dims.begin() + static_cast<std::ptrdiff_t>(std::min(i, dims.size()));
  };
  return {at(std::min(first, end)), at(end)};
}

Dims dense_strides(const Dims& shape, const Dims& order) {
  Dims strides(shape.size());
  std::int64_t stride = 1;
  for (const std::int64_t axis : std::views::reverse(order)) {
    strides[axis] = stride;
    stride *= std::max<std::int64_t>(shape[axis], 1);
  }
  return strides;
}

Dims Tensor::order() const {
  Dims axes = row_major(rank());
  std::ranges::stable_sort(axes, std::greater{},
                           [&](auto axis) { return std::abs(strides[axis]); });
  return axes;
}

bool Tensor::has_strides(const Dims& other) const {
  for (std::size_t i = 0; i < rank(); ++i) {
    if (shape[i] != 1 && strides[i] != other[i]) return false;
  }
  return true;
}

bool Tensor::is_laid_out_like(const Tensor& other) const {
  return dtype == other.dtype && offset == other.offset && shape == other.shape &&
         has_strides(other.strides);
}

bool Tensor::is_same_view(const Tensor& other) const {
  return buffer == other.buffer && is_laid_out_like(other);
}

Tensor Tensor::broadcast_to(const Dims& wider) const {
  if (broadcast(shape, wider) != wider) {
    fail<std::invalid_argument>("the shape ", to_string(shape), " does not broadcast to ",
                                to_string(wider));
  }
  Tensor view{buffer, dtype, wider, Dims(wider.size()), offset};
  for (std::size_t i = 0; i < rank(); ++i) {
    if (shape[i] != 1) view.strides[wider.size() - rank() + i] = strides[i];
  }
  return view;
}

Tensor Tensor::permuted(const Dims& axes) const {
  if (!std::ranges::is_permutation(axes, row_major(rank()))) {
    fail<std::invalid_argument>(to_string(axes), " is no permutation of ", rank(), " axes");
  }
  Tensor view = *this;
  for (std::size_t i = 0; i < rank(); ++i) {
    view.shape[i] = shape[axes[i]];
    view.strides[i] = strides[axes[i]];
  }
  return view;
}

Tensor Tensor::sliced(std::size_t axis, std::int64_t start, std::int64_t count,
                      std::int64_t step) const {
  Tensor view = *this;
  view.shape[axis] = count;
  if (count > 0) view.offset += start * strides[axis];
  if (count > 1) view.strides[axis] *= step;
  return view;
}

Tensor Tensor::flipped(std::size_t axis) const {
  return sliced(axis, shape[axis] - 1, shape[axis], -1);
}

Tensor Tensor::transposed() const {
  Dims axes = row_major(rank());
  std::swap(axes[rank() - 1], axes[rank() - 2]);
  return permuted(axes);
}

Tensor Tensor::split(std::size_t axis, std::int64_t inner) const {
  Tensor view = *this;
  const auto next = static_cast<std::ptrdiff_t>(axis) + 1;
  view.shape.insert(view.shape.begin() + next, inner);
  view.strides.insert(view.strides.begin() + next, strides[axis]);
  view.shape[axis] /= inner;
  view.strides[axis] *= inner;
  return view;
}

Tensor Tensor::held(std::size_t axis, std::int64_t count) const {
  Tensor view = *this;
  view.shape[axis] = count;
  view.strides[axis] = 0;
  return view;
}

Tensor Tensor::without_repeats() const {
  Tensor view = *this;
  for (std::size_t i = 0; i < rank(); ++i) {
    if (strides[i] == 0 && shape[i] > 1) view.shape[i] = 1;
  }
  return view;
}

}  // namespace tensorbus::provider
