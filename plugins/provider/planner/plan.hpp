// What the planner makes: the steps for one set of input shapes, and where their tensors lie.
#pragma once

#include <array>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "planner/expression.hpp"
#include "planner/graph.hpp"

namespace tensorbus::provider {

/// Of one step.
constexpr std::size_t max_inputs = 15;
constexpr std::size_t arena_alignment = 256;
/// A tensor is *aligned* if it lies in the arena or is a constant, its innermost axis has stride 1,
/// it starts at a multiple of this many bytes, and it is dense or all its other strides are such
/// multiples too. So a slice of channels, or of a matrix's columns, may be aligned.
constexpr std::size_t vector_alignment = 16;

/// The epilogue is all that it does: it has no operands, and no `Op::result`.
struct Elementwise {};

/// A window that slides over height and width.
struct Window {
  using Pair = std::array<std::int64_t, 2>;
  Pair size{1, 1}, stride{1, 1}, dilation{1, 1}, pad_before{}, pad_after{};
};

/// What is added to a product, before the epilogue. Bias and residual follow the two factors among
/// the operands, in that order, and have the output's shape. The bias is dense along the channels
/// and has stride 0 elsewhere. All operands and the output are aligned and have one type: float32,
/// float16 or bfloat16. No input of a product lies in the caller's memory.
struct Addends {
  bool bias = false;
  bool residual = false;
};

/// Images [n, c, h, w] and dense filters [k, c / groups, r, s] give [n, k, p, q]. All are channels
/// last; images, residual and output are dense but for the distance between pixels. Padding is
/// symmetric. Only the filters of a depthwise one (c = k = groups) have k innermost instead.
struct Convolution {
  Window window;
  std::int64_t groups = 1;
  Addends addends;
};

/// [batch, m, k] and [batch, n, k] give `alpha` times their product, [batch, m, n]: these are the
/// tensors' shapes. Rows do not overlap, and a factor's batch stride may be 0.
///
/// A thin one is always done by a kernel of our own. So its first factor and its output may also be
/// dense tensors in the caller's memory, of any of the three float types.
struct MatMul {
  std::int64_t batch = 1, m = 1, n = 1, k = 1;
  float alpha = 1;
  Addends addends;

  bool is_thin() const { return batch * m <= 8; }
};

/// `max` and `min` pass NaN on.
enum class Reduction : std::uint8_t { sum, mean, max, min, product };

/// The `mean` or `max` of each window of one operand [n, c, h, w], in float32.
struct Pool {
  Reduction reduction{};
  Window window;
  bool counts_padding = false;
};

/// Combines the values of `source` along the axes on which the output, which has the same rank,
/// has one element. It has at least one operand; all have one shape, which is not empty. It sums in
/// the held type of `source`, which is no boolean, and for `mean` a float.
struct Reduce {
  Reduction reduction{};
  Expression source;
};

enum class Norm : std::uint8_t {
  softmax,      // exp(x - max) / sum(exp(x - max))
  log_softmax,  // x - max - log1p(sum(exp(x - max)) - 1), where that sum is never formed
  standard,     // (x - mean) / sqrt(mean((x - mean)^2) + epsilon)
  rms,          // x / sqrt(mean(x^2) + epsilon)
};

/// Normalises the float32 values x of `source` along `axes`, which ascend. The operands have the
/// output's shape. A residual is part of `source`; scale, shift and activation are the epilogue.
struct Normalize {
  Norm norm{};
  Dims axes;
  float epsilon = 0;
  Expression source;
};

/// softmax(scale * Q K^T + mask) V, with scores in float32. It has no epilogue.
/// Q [b, h, m, d], K [b, h, n, d] and V [b, h, n, d] give [b, h, m, d]. These four are aligned, and
/// have one type: float16 or bfloat16. d is a multiple of 8, and at most 128. The mask [b, h, m, n]
/// is a fourth operand, of one of those types or float32, with any strides. It may hold -infinity.
struct Attention {
  float scale = 1;  // positive
  bool masked = false;
  /// What a row gives whose scores are all -infinity: zeros, or else NaN.
  bool zeroes_hidden_rows = false;
};

/// Where its kind says nothing else, a step's tensors have any type, place and strides (zero and
/// negative ones too), and are aligned only to their elements. The output is not empty. A plan
/// writes no element twice, so a step never writes what it reads, though both may be in one buffer.
struct Step {
  std::variant<Elementwise, Convolution, MatMul, Pool, Reduce, Normalize, Attention> work;
  /// The operands of the work, then what only the epilogue reads, which has the output's shape.
  std::vector<Tensor> inputs;
  Tensor output;
  /// Turns the work's result at each position into the output's element. Empty if they are the
  /// same. It reads no operand.
  Expression epilogue;
  std::string name;  // of the node that it came from
  /// The earlier steps that must have finished before this one starts, less those that the others
  /// imply. In any order that obeys these, and in parallel, the steps give the same result.
  std::vector<std::size_t> after;
  bool pinned = false;  // never merged with another step

  std::size_t operand_count() const;
  /// The held type of `Op::result`.
  DType result_type() const;
  /// Null unless it is a `Reduce` or a `Normalize`.
  const Expression* source() const;
  Expression* source();
  /// Null unless it is a product: a convolution or a matrix product.
  const Addends* addends() const;
  Addends* addends();
  /// The operation, if the epilogue is just one on the result, such as `relu` or `gelu`.
  std::optional<Op> activation() const;
};

/// How a constant's bytes are made, once they are wanted.
struct Recipe;

enum class Place : std::uint8_t { arena, constant, input, output };

struct Buffer {
  Place place{};
  std::size_t bytes = 0;
  std::size_t position = 0;  // the offset in the arena, or the number of the input or output
  bool padded = false;       // holds zeros that no step writes, so it shares its bytes with none
  std::shared_ptr<const Recipe> recipe;

  /// Of a constant: its bytes, and an id that stands for them in this process.
  std::vector<std::byte> pack() const;
  std::uint64_t packed_id() const;
};

/// The arena must be zeroed once, before its first use. Some buffers are used by no step.
struct Plan {
  std::vector<Buffer> buffers;
  std::vector<Step> steps;
  std::vector<Dims> output_shapes;
  std::size_t arena_bytes = 0;
};

/// "Convolution+bias+relu float16[1, 64, 56, 56] (Conv 'conv1')".
std::string to_string(const Step& step);
/// Text that differs between steps which compute differently, whichever buffers they touch.
std::string key_of(const Step& step);
/// Text that differs between views which read different elements.
std::string to_string(const Tensor& view);

}  // namespace tensorbus::provider
