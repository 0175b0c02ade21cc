#include "planner/operators.hpp"

#include <algorithm>
#include <stdexcept>

#include "tensor/text.hpp"

namespace tensorbus::provider {
namespace {

using detail::concat;
using detail::quote;

/// Later opsets may change what an operator means.
constexpr int newest_version = 29;

bool accepts(Takes takes, DType dtype) {
  return takes == Takes::anything || is_float(dtype) ||
         (takes == Takes::floats_and_shapes && is_integer(dtype));
}

std::string reason_against(const Value& value) {
  if (value.dtype == DType::other)
    return concat("the type of ", quote(value.name), " is not supported");
  if (value.rank.value_or(0) > max_rank) {
    return concat(quote(value.name), " has more than ", max_rank, " dimensions");
  }
  return {};
}

}  // namespace

std::size_t resolve_axis(std::int64_t axis, std::size_t rank) {
  const auto count = static_cast<std::int64_t>(rank);
  if (axis < -count || axis >= count) {
    detail::fail<std::invalid_argument>("there is no axis ", axis, " among ", rank);
  }
  return axis < 0 ? axis + count : axis;
}

std::span<const Operator> all_operators() {
  static const std::vector<Operator> table = [] {
    std::vector<Operator> all;
    for (const auto section : {elementwise_operators, matrix_operators, reduction_operators,
                               shape_operators, window_operators}) {
      std::ranges::move(section(), std::back_inserter(all));
    }
    return all;
  }();
  return table;
}

const Operator* find_operator(const Node& node) {
  if (!node.domain.empty() && node.domain != "ai.onnx") return nullptr;
  const auto table = all_operators();
  const auto found = std::ranges::find(table, node.type, &Operator::type);
  return found == table.end() ? nullptr : &*found;
}

std::string reason_to_decline(const Graph& graph, const Node& node,
                              const std::vector<bool>& known) {
  const Operator* entry = find_operator(node);
  if (entry == nullptr) return "the operator is not supported";
  if (node.version < entry->first_version || node.version > newest_version) {
    return concat("its form of opset ", node.version, " is not supported");
  }
  for (const auto& [key, value] : node.attributes) {
    if (std::ranges::count(entry->attributes, key) == 0) {
      return concat("the attribute ", quote(key), " is not supported");
    }
  }
  const auto wanted =
      std::ranges::count_if(node.outputs, [](int output) { return output != absent; });
  if (wanted != 1 || node.outputs[0] == absent) return "only its first output is supported";
  for (const int input : node.inputs) {
    if (input == absent) continue;
    const Value& value = graph.values[input];
    if (std::string reason = reason_against(value); !reason.empty()) return reason;
    if (is_integer(value.dtype) && !known[input]) {
      return concat("the integers in ", quote(value.name),
                    " depend on more than shapes and constants");
    }
  }
  if (std::string reason = reason_against(graph.values[node.outputs[0]]); !reason.empty())
    return reason;
  const DType dtype = graph.values[node.inputs.at(0)].dtype;
  if (!accepts(entry->takes, dtype)) return concat("it is not supported for ", name_of(dtype));
  return entry->check != nullptr ? entry->check(graph, node) : std::string{};
}

}  // namespace tensorbus::provider
