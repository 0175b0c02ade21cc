// From a kernel's indices to the elements of tensors, as source text with every stride a constant.
#pragma once

#include <string>
#include <vector>

#include "kernels/kernel.hpp"

namespace tensorbus::provider {

/// An unsigned variable that counts over some axes, the outermost first.
struct Index {
  std::string name;
  Dims axes;
};

/// A thread's place. It takes `width` values of the last index at once, or of the first if
/// `widens_first`, starting from a multiple of `width`.
struct Position {
  std::vector<Index> indices;
  int width = 1;
  bool widens_first = false;

  const Index& wide() const { return widens_first ? indices.front() : indices.back(); }
  /// "const Arguments& a, unsigned row, unsigned column".
  std::string parameters() const;
};

/// Neighbouring axes that a tensor passes through with one stride.
struct Run {
  std::int64_t size = 1, stride = 0;
};

/// The innermost first. Axes of one element are left out.
std::vector<Run> runs_of(const Tensor& tensor, const Dims& axes);
Run innermost_run(const Tensor& tensor, const Dims& axes);
std::int64_t count_along(const Tensor& tensor, const Dims& axes);
/// The largest power of two that divides `size`, up to `most`.
int width_dividing(std::int64_t size, std::int64_t most);

/// The int offset of the thread's first element, or with `of_lane` of its element number `lane`.
std::string offset_of(const Tensor& tensor, const Position& position, bool of_lane = false);
/// Whether the thread's elements are neighbours, and aligned together if the buffer is.
bool is_packed(const Tensor& tensor, const Position& position);

}  // namespace tensorbus::provider
