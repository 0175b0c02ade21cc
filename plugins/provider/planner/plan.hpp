// What the planner makes: the steps for one set of input shapes, and where their tensors lie.
#pragma once

#include <array>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "planner/graph.hpp"

namespace tensorbus::provider {

constexpr std::size_t max_chain = 8;
constexpr std::size_t arena_alignment = 256;

/// Starts from input 0, and each link that has an operand takes the next input. All have the
/// output's shape. With no links it is a copy, which may change layout and type.
struct Elementwise {
  std::vector<Link> chain;
};

/// A window that slides over height and width.
struct Window {
  using Pair = std::array<std::int64_t, 2>;
  Pair size{1, 1}, stride{1, 1}, dilation{1, 1}, pad_before{}, pad_after{};
};

/// Applied to a product. Bias and residual are further inputs, in that order and of the output's
/// shape and type. The bias is dense along the channels; the residual is laid out like the output.
struct Epilogue {
  bool bias = false;
  bool residual = false;
  bool relu = false;

  bool empty() const { return !bias && !residual && !relu; }
};

/// Inputs: images, filters. These and the output are dense and channels last; padding is symmetric.
struct Convolution {
  Window window;
  Epilogue epilogue;
};

/// Dense row-major [batch, m, k] and [batch, n, k] give [batch, m, n].
struct MatMul {
  std::int64_t batch, m, n, k;
  float alpha = 1;
  Epilogue epilogue;
};

enum class Reduction : std::uint8_t { sum, mean, max };

struct Pool {
  Reduction reduction;
  Window window;
  bool counts_padding = false;
};

/// Over the axes on which the output, which has the input's rank, has one element.
struct Reduce {
  Reduction reduction;
};

struct Step {
  std::variant<Elementwise, Convolution, MatMul, Pool, Reduce> work;
  std::vector<Tensor> inputs;
  Tensor output;
  std::string name;     // of the node that it came from
  bool pinned = false;  // never merged into a later step

  /// Null for a step of our own kernels. Only those take any strides and types, and only those
  /// touch the caller's inputs and outputs: a library's kernels cannot be pointed elsewhere.
  const Epilogue* epilogue() const;
  Epilogue* epilogue();
  /// The epilogue alone, in place on the output, for a library that cannot fuse it.
  Step epilogue_step() const;
};

/// How a constant's bytes are made, once they are wanted.
struct Packing {
  std::shared_ptr<const Constant> source;
  Tensor from;
  Tensor to;
  std::shared_ptr<const Constant> scale;  // float32 factors along axis 0, or null
};

enum class Place : std::uint8_t { arena, constant, input, output };

struct Buffer {
  Place place{};
  std::size_t bytes = 0;
  std::size_t position = 0;  // the offset in the arena, or the number of the input or output
  bool padded = false;       // holds zeros that no step writes, so it shares its bytes with none
  Packing packing;

  /// Of a constant: its bytes, and an id that stands for them.
  std::vector<std::byte> pack() const;
  std::uint64_t packed_id() const;
};

/// The arena must be zeroed once, before its first use.
struct Plan {
  std::vector<Buffer> buffers;
  std::vector<Step> steps;
  std::vector<Dims> output_shapes;
  std::size_t arena_bytes = 0;
};

/// "Convolution+bias+relu float16[1, 64, 56, 56] (Conv 'conv1')".
std::string to_string(const Step& step);
/// Text that differs between views which read different elements.
std::string to_string(const Tensor& view);

}  // namespace tensorbus::provider
