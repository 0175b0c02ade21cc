// What the planner takes: an ONNX graph, or a part of one, free of ONNX Runtime and of protobuf.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "planner/tensor.hpp"

namespace tensorbus::provider {

/// Row-major values on the host.
struct Constant {
  std::uint64_t id;  // equal ids mean equal values, so plans can share them on the GPU
  DType dtype;
  Dims shape;
  std::vector<std::byte> bytes;

  /// For a model's own values, which are too large to hash.
  static std::uint64_t fresh_id();
  static std::shared_ptr<const Constant> known_by_its_bytes(DType dtype, Dims shape,
                                                            std::vector<std::byte> bytes);
};

struct Value {
  std::string name;
  DType dtype{};
  std::optional<Dims> shape;  // as far as the model says; an open extent is -1
  bool is_constant = false;
  std::shared_ptr<const Constant> constant;  // when partitioning, only of a scalar
};

/// Attributes of any other kind are `std::monostate`.
using Attribute =
    std::variant<std::monostate, std::int64_t, float, std::string, Dims, std::vector<float>,
                 std::vector<std::string>, std::shared_ptr<const Constant>>;

/// Stands for an optional input or output that is left out.
constexpr int absent = -1;

struct Node {
  std::string name;
  std::string domain;
  std::string type;
  int version = 0;  // the opset in which this form of the operator appeared
  std::vector<int> inputs;
  std::vector<int> outputs;
  std::map<std::string, Attribute, std::less<>> attributes;

  bool has_input(std::size_t i) const { return i < inputs.size() && inputs[i] != absent; }
  bool has_output(std::size_t i) const { return i < outputs.size() && outputs[i] != absent; }

  template <class T>
  T attribute(std::string_view key, const T& otherwise) const {
    const auto found = attributes.find(key);
    return found == attributes.end() ? otherwise : std::get<T>(found->second);
  }
  std::int64_t integer(std::string_view key, std::int64_t otherwise) const {
    return attribute(key, otherwise);
  }
  bool flag(std::string_view key, bool otherwise = false) const {
    return integer(key, otherwise ? 1 : 0) != 0;
  }
  std::string text(std::string_view key, const std::string& otherwise) const {
    return attribute(key, otherwise);
  }
};

/// Nodes are in topological order, and name values by index.
struct Graph {
  std::vector<Value> values;
  std::vector<Node> nodes;
  std::vector<int> inputs;
  std::vector<int> outputs;

  /// "Conv 'layer1'", by the first output if the node has no name.
  std::string describe(const Node& node) const;
};

}  // namespace tensorbus::provider
