// Reading, writing and computing tensors on the host, to fold and pack constants.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "planner/tensor.hpp"

namespace tensorbus::provider {

/// `index` counts elements from `base`.
float load_float(const std::byte* base, DType dtype, std::int64_t index);
void store_float(std::byte* base, DType dtype, std::int64_t index, float value);
float apply_on_host(const Link& link, float value, float operand);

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

/// Computes a chain. `views` and `bases` are its inputs; the result is written to `output`.
void evaluate_chain(std::span<const Link> chain, std::vector<Tensor> views,
                    std::span<const std::byte* const> bases, const Tensor& output,
                    std::byte* output_base);

}  // namespace tensorbus::provider
