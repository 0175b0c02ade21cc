#include "tensor/copy_plan.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "tensor/text.hpp"
#include "tensorbus/error.hpp"

namespace tensorbus::detail {
namespace {

struct Axis {
  std::int64_t extent;
  std::int64_t to;
  std::int64_t from;
};

bool continues(std::int64_t outer_stride, std::int64_t inner_stride, std::int64_t inner_extent) {
  return outer_stride % inner_extent == 0 && outer_stride / inner_extent == inner_stride;
}

std::pair<std::uintptr_t, std::uintptr_t> span_of(const CopyPlan& plan, const std::byte* first,
                                                  const Dims& strides) {
  auto begin = reinterpret_cast<std::uintptr_t>(first);
  auto end = begin + plan.run_bytes;
  for (std::size_t axis = 0; axis < plan.rank(); ++axis) {
    (strides[axis] < 0 ? begin : end) += strides[axis] * (plan.shape[axis] - 1);
  }
  return {begin, end};
}

}  // namespace

CopyPlan::CopyPlan(const TensorView& destination, const TensorView& source)
    : to(static_cast<std::byte*>(destination.mutable_data())),
      from(static_cast<const std::byte*>(source.data())),
      run_bytes(source.nbytes()) {
  if (destination.is_contiguous() && source.is_contiguous()) return;
  if (source.dtype().is_packed()) {
    fail<ArgumentError>("cannot copy ", source, ": packed elements must be contiguous");
  }

  const auto item = static_cast<std::int64_t>(source.dtype().itemsize());
  std::array<Axis, max_rank> axes;
  std::size_t count = 0;
  for (std::size_t index = 0; index < source.rank(); ++index) {
    if (source.shape()[index] == 1) continue;
    Axis axis{source.shape()[index], destination.strides()[index] * item,
              source.strides()[index] * item};
    if (axis.to == 0) {
      fail<ArgumentError>("cannot copy into ", destination, " with strides ", destination.strides(),
                          ": its elements share addresses");
    }
    if (axis.to < 0) {
      to += axis.to * (axis.extent - 1);
      from += axis.from * (axis.extent - 1);
      axis = {axis.extent, -axis.to, -axis.from};
    }
    axes[count++] = axis;
  }
  std::sort(axes.begin(), axes.begin() + count, [](Axis a, Axis b) { return a.to > b.to; });

  std::int64_t run = item;
  for (; count > 0 && axes[count - 1].to == run && axes[count - 1].from == run; --count) {
    run *= axes[count - 1].extent;
  }
  run_bytes = static_cast<std::size_t>(run);
  for (const Axis& axis : std::span(axes.data(), count)) {
    const std::size_t last = rank() - 1;
    if (rank() > 0 && continues(to_strides[last], axis.to, axis.extent) &&
        continues(from_strides[last], axis.from, axis.extent)) {
      shape[last] *= axis.extent;
      to_strides[last] = axis.to;
      from_strides[last] = axis.from;
    } else {
      shape.push_back(axis.extent);
      to_strides.push_back(axis.to);
      from_strides.push_back(axis.from);
    }
  }
}

bool CopyPlan::may_overlap() const {
  const auto [to_begin, to_end] = span_of(*this, to, to_strides);
  const auto [from_begin, from_end] = span_of(*this, from, from_strides);
  return to_begin < from_end && from_begin < to_end;
}

}  // namespace tensorbus::detail
