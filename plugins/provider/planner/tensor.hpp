#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "planner/dtype.hpp"

namespace tensorbus::provider {

using Dims = std::vector<std::int64_t>;

constexpr int max_rank = 8;
/// Kernels index with 32 bits, and so does cuDNN.
constexpr std::int64_t max_elements = INT32_MAX;

/// Throws if the shape is beyond `max_rank` or `max_elements`.
std::int64_t count_of(const Dims& shape);
std::string to_string(const Dims& dims);
/// The shape that both broadcast to; throws if there is none.
Dims broadcast(const Dims& a, const Dims& b);

Dims joined(Dims front, const Dims& back);
Dims part_of(const Dims& dims, std::size_t first, std::size_t end = SIZE_MAX);

/// An order names the axes from the outermost in memory to the innermost.
Dims row_major(std::size_t rank);
inline Dims channels_last() { return {0, 2, 3, 1}; }
Dims dense_strides(const Dims& shape, const Dims& order);

/// A strided view of one of a plan's buffers. Strides and offset count elements.
struct Tensor {
  int buffer = -1;
  DType dtype{};
  Dims shape;
  Dims strides;
  std::int64_t offset = 0;

  std::size_t rank() const { return shape.size(); }
  std::int64_t count() const { return count_of(shape); }
  std::size_t byte_offset() const { return static_cast<std::size_t>(offset) * size_of(dtype); }
  Dims order() const;

  /// Comparisons ignore the strides of axes that have one element.
  bool has_strides(const Dims& other) const;
  bool is_dense(const Dims& order) const { return has_strides(dense_strides(shape, order)); }
  bool is_laid_out_like(const Tensor& other) const;
  bool is_same_view(const Tensor& other) const;

  Tensor broadcast_to(const Dims& wider) const;
  Tensor permuted(const Dims& axes) const;
  Tensor sliced(std::size_t axis, std::int64_t start, std::int64_t count,
                std::int64_t step = 1) const;
  Tensor flipped(std::size_t axis) const;
  /// With the last two axes swapped.
  Tensor transposed() const;
  /// With two axes in place of `axis`, of which the second has `inner` elements.
  Tensor split(std::size_t axis, std::int64_t inner) const;
  /// The first element along `axis`, `count` times.
  Tensor held(std::size_t axis, std::int64_t count) const;
  /// With one element along the axes that are broadcast.
  Tensor without_repeats() const;
};

}  // namespace tensorbus::provider
