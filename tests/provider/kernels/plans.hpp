// Plans that are put together by hand, and what the host interpreter makes of them.
#pragma once

#include <string>
#include <vector>

#include "kernels/kernel.hpp"
#include "planner/plan.hpp"

namespace tensorbus::provider {

using Bytes = std::vector<std::byte>;

struct Sample {
  /// `pitch` widens the innermost axis in memory, and the view then starts 16 bytes in.
  Tensor tensor(DType dtype, const Dims& shape, Dims order = {}, Place place = Place::arena,
                std::int64_t pitch = 0);
  Tensor image(DType dtype, const Dims& shape, std::int64_t pitch = 0, Place place = Place::arena);
  void set(const Tensor& tensor, std::int64_t index, double value);
  /// Every buffer after the steps.
  std::vector<Bytes> expected() const;

  std::string name;
  Plan plan;
  std::vector<Bytes> contents;  // of each buffer before the steps: noise
};

/// Appends a term whose operands are earlier terms, and returns its number.
int add(Expression& terms, Op op, DType type, std::array<int, 3> operands = {});
int add_input(Expression& terms, const Step& step, std::size_t slot);
/// x * sigmoid(x) of the result.
Expression swish();

struct Filters {
  std::int64_t count, size = 1, stride = 1, dilation = 1, groups = 1, output_pitch = 0;
};
/// With a bias, a residual and `swish`.
Step convolution(Sample& sample, const Tensor& images, const Filters& filters);

/// Steps of every kind, with awkward shapes, strides and types. Each sample has one.
std::vector<Sample> glue_samples();
std::vector<Sample> product_samples();
std::vector<Sample> attention_samples();

/// Kernels of one kind take the same paths through their template.
inline std::string kind_of(const Kernel& kernel) {
  return kernel.function + (kernel.workspace_bytes > 0 ? " with a workspace" : "") +
         (kernel.in_clusters ? " in clusters" : "") +
         (kernel.name.find("warp groups") != std::string::npos ? " by groups" : "");
}

/// Empty if the buffers agree to within the rounding of `dtype`; else the first element that does
/// not.
std::string difference(const Bytes& got, const Bytes& expected, DType dtype, double tolerance = 0);

}  // namespace tensorbus::provider
