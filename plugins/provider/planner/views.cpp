#include "planner/views.hpp"

#include <algorithm>
#include <utility>

namespace tensorbus::provider {
namespace {

/// The lowest and the highest index of a view's elements, with no regard to the axes whose strides
/// are multiples of `period`.
std::pair<std::int64_t, std::int64_t> bounds(const Tensor& view, std::int64_t period) {
  std::pair ends{view.offset, view.offset};
  for (std::size_t i = 0; i < view.rank(); ++i) {
    if (view.strides[i] % period == 0) continue;
    (view.strides[i] < 0 ? ends.first : ends.second) += (view.shape[i] - 1) * view.strides[i];
  }
  const std::int64_t turns = view.offset / period * period;
  return {ends.first - turns, ends.second - turns};
}

}  // namespace

std::optional<Tensor> view_as(const Tensor& tensor, const Dims& shape) {
  Tensor view{tensor.buffer, tensor.dtype, shape, dense_strides(shape, row_major(shape.size()))};
  if (tensor.count() == 0) return view;
  Tensor layout = tensor;
  layout.strides = dense_strides(tensor.shape, row_major(tensor.rank()));
  return compose(view, layout, tensor);
}

std::optional<Tensor> compose(const Tensor& view, const Tensor& layout, const Tensor& target) {
  // The layout's axes from the outermost, joined where the target's strides allow it. `low` and
  // `high` become the coordinates that the view reaches.
  struct Axis {
    std::int64_t size, stride, target_stride, low = 0, high = 0;
  };
  std::vector<Axis> axes;
  for (const std::int64_t i : layout.order()) {
    Axis axis{layout.shape[i], layout.strides[i], target.strides[i]};
    if (axis.size == 1) continue;
    if (!axes.empty() && axes.back().target_stride == axis.target_stride * axis.size) {
      axis.size *= axes.back().size;
      axes.pop_back();
    }
    axes.push_back(axis);
  }

  Tensor result{target.buffer, target.dtype, view.shape, Dims(view.rank()), target.offset};
  std::int64_t rest = view.offset;
  for (Axis& axis : axes) {
    axis.low = axis.high = rest / axis.stride;
    rest %= axis.stride;
    result.offset += axis.low * axis.target_stride;
  }
  for (std::size_t i = 0; i < view.rank(); ++i) {
    if (view.shape[i] == 1) continue;
    rest = view.strides[i];
    for (Axis& axis : axes) {
      const std::int64_t move = rest / axis.stride;
      rest %= axis.stride;
      (move < 0 ? axis.low : axis.high) += move * (view.shape[i] - 1);
      result.strides[i] += move * axis.target_stride;
    }
  }
  const auto carries = [](const Axis& axis) { return axis.low < 0 || axis.high >= axis.size; };
  if (std::ranges::any_of(axes, carries)) return std::nullopt;
  return result;
}

bool may_overlap(const Tensor& a, const Tensor& b) {
  // Slices of channels interleave, but lie apart within each pixel.
  const auto lie_apart = [&](std::int64_t period) {
    if (period <= 1) return false;
    const auto [first, second] = std::minmax({bounds(a, period), bounds(b, period)});
    return first.first >= 0 && first.second < second.first && second.second < period;
  };
  return !lie_apart(INT64_MAX) && std::ranges::none_of(a.strides, lie_apart);
}

}  // namespace tensorbus::provider
