#include "planner/operators.hpp"

#include <algorithm>

namespace tensorbus::provider {
namespace {

using detail::concat;
using detail::quote;

std::string reason_against(const Value& value) {
  if (value.dtype == DType::other)
    return concat("the type of ", quote(value.name), " is not supported");
  if (value.shape && value.shape->size() > max_rank) {
    return concat(quote(value.name), " has more than ", max_rank, " dimensions");
  }
  return {};
}

}  // namespace

std::int64_t Lowering::integer(std::string_view attribute, std::size_t input,
                               std::int64_t otherwise) const {
  if (!node.has_input(input)) return node.integer(attribute, otherwise);
  return builder.read_integers(builder.reshape(inputs[input], {}))[0];
}

std::size_t Lowering::axis(std::int64_t otherwise) const {
  return resolve_axis(node.integer("axis", otherwise), inputs[0].rank());
}

void require_rank(const Tensor& tensor, std::size_t least, std::size_t most) {
  if (tensor.rank() >= least && tensor.rank() <= most) return;
  refuse("expected ", least, least == most ? "" : concat(" to ", most), " dimensions, got ",
         to_string(tensor.shape));
}

std::size_t resolve_axis(std::int64_t axis, std::size_t rank) {
  const auto count = static_cast<std::int64_t>(rank);
  if (axis < -count || axis >= count) refuse("there is no axis ", axis, " among ", rank);
  return axis < 0 ? axis + count : axis;
}

Dims resolve_axes(const Dims& axes, std::size_t rank) {
  Dims resolved;
  for (const std::int64_t axis : axes) {
    resolved.push_back(static_cast<std::int64_t>(resolve_axis(axis, rank)));
    if (std::ranges::count(resolved, resolved.back()) > 1)
      refuse("the axes ", to_string(axes), " name one twice");
  }
  return resolved;
}

Dims axes_from(std::size_t first, std::size_t rank) { return part_of(row_major(rank), first); }

Tensor along(Builder& builder, const Tensor& vector, std::size_t axis, std::size_t rank) {
  Dims shape(rank, 1);
  shape.at(axis) = vector.count();
  return builder.reshape(vector, shape);
}

std::span<const Operator> all_operators() {
  static const std::vector<Operator> table = [] {
    std::vector<Operator> all;
    for (const auto section :
         {activation_operators, arithmetic_operators, attention_operators, convolution_operators,
          generator_operators, indexing_operators, matrix_operators, norm_operators,
          ranking_operators, recurrent_operators, reduction_operators, resize_operators,
          sampling_operators, shape_operators, window_operators}) {
      std::ranges::move(section(), std::back_inserter(all));
    }
    std::ranges::sort(all, {}, &Operator::type);
    return all;
  }();
  return table;
}

const Operator* find_operator(const Node& node) {
  if (!node.domain.empty() && node.domain != "ai.onnx") return nullptr;
  const auto found =
      std::ranges::equal_range(all_operators(), std::string_view(node.type), {}, &Operator::type);
  return found.empty() ? nullptr : &found.front();
}

std::string reason_to_decline(const Graph& graph, const Node& node,
                              const std::vector<bool>& known) {
  const Operator* entry = find_operator(node);
  if (entry == nullptr) return "the operator is not supported";
  if (node.version < entry->first_version || node.version > newest_opset) {
    return concat("its form of opset ", node.version, " is not supported");
  }
  for (const auto& [key, value] : node.attributes) {
    if (std::ranges::count(entry->attributes, key) == 0 ||
        std::holds_alternative<std::monostate>(value)) {
      return concat("the attribute ", quote(key), " is not supported");
    }
  }
  for (std::size_t i = entry->traits.outputs; i < node.outputs.size(); ++i) {
    if (node.has_output(i))
      return concat("its output ", quote(graph.values[node.outputs[i]].name), " is not supported");
  }
  for (const std::vector<int>* values : {&node.inputs, &node.outputs}) {
    for (const int value : *values) {
      if (value == absent) continue;
      if (std::string reason = reason_against(graph.values[value]); !reason.empty()) return reason;
    }
  }
  for (const std::size_t i : entry->traits.known) {
    if (!node.has_input(i) || known[node.inputs[i]]) continue;
    return concat("the values in ", quote(graph.values[node.inputs[i]].name),
                  " depend on more than shapes and constants");
  }
  const DType dtype = graph.values[node.inputs.at(0)].dtype;
  if (entry->takes == Takes::floats && held_as(dtype) != DType::float32)
    return concat("it is not supported for ", name_of(dtype));
  return entry->traits.check != nullptr ? entry->traits.check(graph, node) : std::string{};
}

}  // namespace tensorbus::provider
