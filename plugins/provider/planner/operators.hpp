// The table of operators. Each file in operators/ holds one section of it.
#pragma once

#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "planner/builder.hpp"
#include "tensor/text.hpp"

namespace tensorbus::provider {

/// One node while it is lowered: its inputs have their shapes, and the known ones their values.
struct Lowering {
  Builder& builder;
  const Node& node;
  std::vector<Tensor> inputs;
  DType declared;  // the first result's type in the model
  /// The results after the first.
  std::vector<Tensor> more;

  /// The type in which a product or a norm keeps the result.
  DType storage() const { return builder.storage_for(declared); }
  Tensor compute(const Formula& formula) const { return builder.compute(formula, declared); }
  /// A list that is an attribute in early opsets, and an input in later ones.
  Dims list(std::string_view attribute, std::size_t input) const {
    return node.has_input(input) ? builder.read_integers(inputs[input])
                                 : node.attribute(attribute, Dims{});
  }
  /// Likewise one number.
  std::int64_t integer(std::string_view attribute, std::size_t input, std::int64_t otherwise) const;
  /// The attribute `axis`, among those of the first input.
  std::size_t axis(std::int64_t otherwise) const;
};

/// For shapes and values that an operator does not take.
template <class... Parts>
[[noreturn]] void refuse(const Parts&... parts) {
  detail::fail<std::invalid_argument>(parts...);
}
void require_rank(const Tensor& tensor, std::size_t least, std::size_t most = max_rank);

/// Counts a negative axis from the end; throws if it is out of range.
std::size_t resolve_axis(std::int64_t axis, std::size_t rank);
/// Also throws if one is named twice.
Dims resolve_axes(const Dims& axes, std::size_t rank);
/// `first` and all that follow it.
Dims axes_from(std::size_t first, std::size_t rank);
/// A vector as a tensor of `rank` that varies along `axis` alone.
Tensor along(Builder& builder, const Tensor& vector, std::size_t axis, std::size_t rank);

/// The types that an operator's first input may have. `floats` leaves out float64.
enum class Takes : std::uint8_t { floats, anything };

/// What sets an operator apart from most.
struct Traits {
  /// The inputs whose values must follow from shapes and constants.
  std::vector<std::size_t> known;
  /// The input of which only the shape or the type matters.
  int unread = absent;
  std::size_t outputs = 1;
  /// Says why a node is declined, or nothing.
  std::string (*check)(const Graph&, const Node&) = nullptr;
  /// What `check` asks, and what else users should know, for the manual.
  std::string_view limits;
};

struct Operator {
  std::string_view type;
  int first_version;
  Takes takes;
  /// The attributes that `lower` honours. A node with any other is declined.
  std::vector<std::string_view> attributes;
  /// The shape rule and the lowering: adds steps and returns the first result. Throws on wrong
  /// shapes.
  Tensor (*lower)(Lowering&);
  Traits traits;
};

std::vector<Operator> activation_operators();
std::vector<Operator> arithmetic_operators();
std::vector<Operator> attention_operators();
std::vector<Operator> convolution_operators();
std::vector<Operator> generator_operators();
std::vector<Operator> indexing_operators();
std::vector<Operator> matrix_operators();
std::vector<Operator> norm_operators();
std::vector<Operator> ranking_operators();
std::vector<Operator> recurrent_operators();
std::vector<Operator> reduction_operators();
std::vector<Operator> resize_operators();
std::vector<Operator> sampling_operators();
std::vector<Operator> shape_operators();
std::vector<Operator> window_operators();

/// Batched as ONNX's MatMul is. Both have at least two dimensions.
Tensor multiply_matrices(Builder& builder, Tensor a, Tensor b, DType dtype, float alpha = 1);

/// By type.
std::span<const Operator> all_operators();
const Operator* find_operator(const Node& node);
/// Later opsets may change what an operator means.
constexpr int newest_opset = 29;

/// Why a node cannot be claimed, or nothing. `known[value]`: a plan will know its elements.
std::string reason_to_decline(const Graph& graph, const Node& node, const std::vector<bool>& known);

}  // namespace tensorbus::provider
