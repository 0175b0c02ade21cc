// Reading, writing and computing elements on the host.
#pragma once

#include <cstddef>
#include <span>

#include "planner/expression.hpp"
#include "planner/tensor.hpp"

namespace tensorbus::provider {

/// `index` counts elements from `base`.
float load_float(const std::byte* base, DType dtype, std::int64_t index);
void store_float(std::byte* base, DType dtype, std::int64_t index, float value);

/// A view, and the start of its buffer.
struct HostView {
  std::byte* base;
  Tensor view;
};

/// Stores the expression's value at each position of `output`. `Op::result` reads the last input.
void evaluate(const Expression& expression, std::span<const HostView> inputs,
              const HostView& output);
void copy_on_host(const HostView& from, const HostView& to);

/// Calls `visit(indices)` for each element, in row-major order, with its index in each of `views`,
/// which have one shape.
template <class Visit>
void for_each_element(std::span<const Tensor> views, Visit visit) {
  const Dims& shape = views[0].shape;
  Dims position(shape.size());
  Dims indices;
  for (const Tensor& view : views) indices.push_back(view.offset);
  for (std::int64_t left = count_of(shape); left > 0; --left) {
    visit(indices);
    for (std::size_t axis = shape.size(); axis-- > 0;) {
      const bool wraps = ++position[axis] == shape[axis];
      const std::int64_t move = wraps ? 1 - shape[axis] : 1;
      for (std::size_t i = 0; i < views.size(); ++i) indices[i] += move * views[i].strides[axis];
      if (!wraps) break;
      position[axis] = 0;
    }
  }
}

}  // namespace tensorbus::provider
