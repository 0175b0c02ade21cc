#pragma once

#include "kernels/writer.hpp"

namespace tensorbus::provider {

/// Up to this many rows, a product has a kernel that only streams its weights.
constexpr std::int64_t most_few_rows = 8;

/// A convolution or a matrix product, as `batch` products of [rows, depth] and [columns, depth].
/// A convolution's rows are its output's pixels, and its groups are the batch.
struct Product {
  explicit Product(const Problem& any_problem);

  /// How a tensor of the output's shape, or a factor, is laid out as matrices.
  struct Strides {
    std::int64_t batch, line;
  };
  Strides strides_like_output(std::size_t slot) const;

  /// The most elements along the depth, up to 16 bytes, that both factors keep together, aligned.
  int chunk() const;
  /// Whether each row is one run of the first factor, as in a matrix.
  bool is_pointwise() const;
  /// Whether each column is one run of the second.
  bool has_plain_columns() const;
  /// Only a thin product may read or write another type.
  bool has_one_type() const {
    return problem.tensor(0).dtype == dtype && problem.step.output.dtype == dtype;
  }
  std::int64_t multiplications() const { return batch * rows * columns * depth; }

  /// Writes the geometry, and the addends and epilogue for `width` columns at once.
  void write(Writer& writer, int width) const;
  /// Writes `weights(a, batch, column, k)`, which gives a chunk.
  void write_weights(Writer& writer) const;

  const Problem& problem;
  const Convolution* convolution;  // or null
  DType dtype;                     // of the second factor; see `has_one_type`
  std::int64_t batch, rows, columns, depth;
  std::int64_t channels;  // of the depth, those that lie together in the first factor
  Strides left, right;
};

/// All that happens to a product's sums: alpha if `scales`, the addends, and the epilogue.
Expression whole_epilogue(const Step& step, bool scales);

}  // namespace tensorbus::provider
