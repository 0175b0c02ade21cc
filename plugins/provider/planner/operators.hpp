// The table of operators. Each file in operators/ holds one section of it.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "planner/builder.hpp"

namespace tensorbus::provider {

/// One node while it is lowered: its inputs have their shapes, and integer ones their values.
struct Lowering {
  Builder& builder;
  const Node& node;
  std::vector<Tensor> inputs;
  DType declared;  // the result's type in the model
  DType dtype;     // the type to keep it in

  Tensor apply(Link link, std::vector<Tensor> operands) const {
    return builder.elementwise(link, std::move(operands), dtype);
  }
  /// A list that is an attribute in early opsets, and an input in later ones.
  Dims list(std::string_view attribute, std::size_t input) const {
    return node.has_input(input) ? builder.read_integers(inputs[input])
                                 : node.attribute(attribute, Dims{});
  }
};

/// Counts a negative axis from the end; throws if it is out of range.
std::size_t resolve_axis(std::int64_t axis, std::size_t rank);

/// The types that an operator's first input may have.
enum class Takes : std::uint8_t { floats, floats_and_shapes, anything };

struct Operator {
  std::string_view type;
  int first_version;
  Takes takes;
  /// The attributes that `lower` honours. A node with any other is declined.
  std::vector<std::string_view> attributes;
  /// The shape rule and the lowering: adds steps and returns the result. Throws on wrong shapes.
  Tensor (*lower)(Lowering&);
  /// Says why a node is declined, or nothing. May be null.
  std::string (*check)(const Graph&, const Node&) = nullptr;
};

std::vector<Operator> elementwise_operators();
std::vector<Operator> matrix_operators();
std::vector<Operator> reduction_operators();
std::vector<Operator> shape_operators();
std::vector<Operator> window_operators();

std::span<const Operator> all_operators();
const Operator* find_operator(const Node& node);

/// Why a node cannot be claimed, or nothing. `known[value]`: a plan will know its elements.
std::string reason_to_decline(const Graph& graph, const Node& node, const std::vector<bool>& known);

}  // namespace tensorbus::provider
