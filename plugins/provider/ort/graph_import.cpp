#include "ort/graph_import.hpp"

#include <unordered_map>

namespace tensorbus::provider {
namespace {

template <class Item, class Owner, class Count, class Fill>
std::vector<const Item*> list(const Api& api, const Owner* owner, Count count, Fill fill) {
  std::vector<const Item*> items(api.get<std::size_t>(count, owner));
  if (!items.empty()) api.check(fill(owner, items.data(), items.size()));
  return items;
}

/// Smaller constants are known by their bytes, so that the planner sees which are equal.
constexpr std::size_t most_hashed_bytes = 16 << 10;

std::vector<std::string> split_at_nulls(std::string_view text) {
  std::vector<std::string> parts;
  while (!text.empty()) {
    parts.emplace_back(text.substr(0, text.find('\0')));
    text.remove_prefix(std::min(parts.back().size() + 1, text.size()));
  }
  return parts;
}

class Importer {
 public:
  Importer(const Api& api, const OrtGraph* source, bool with_constants)
      : api_(api), with_constants_(with_constants) {
    for (const OrtNode* node : nodes_of(api, source)) graph.nodes.push_back(import_node(node));
  }

  std::vector<int> inputs_of(const OrtNode* node) {
    return indices_of(
        list<OrtValueInfo>(api_, node, api_->Node_GetNumInputs, api_->Node_GetInputs));
  }
  std::vector<int> outputs_of(const OrtNode* node) {
    return indices_of(
        list<OrtValueInfo>(api_, node, api_->Node_GetNumOutputs, api_->Node_GetOutputs));
  }

  Graph graph;

 private:
  Node import_node(const OrtNode* source) {
    Node node{api_.get<const char*>(api_->Node_GetName, source),
              api_.get<const char*>(api_->Node_GetDomain, source),
              api_.get<const char*>(api_->Node_GetOperatorType, source),
              api_.get<int>(api_->Node_GetSinceVersion, source),
              inputs_of(source),
              outputs_of(source)};
    for (const int input : indices_of(list<OrtValueInfo>(
             api_, source, api_->Node_GetNumImplicitInputs, api_->Node_GetImplicitInputs))) {
      node.inputs.push_back(input);
    }
    for (const OrtOpAttr* attribute :
         list<OrtOpAttr>(api_, source, api_->Node_GetNumAttributes, api_->Node_GetAttributes)) {
      node.attributes[api_.get<const char*>(api_->OpAttr_GetName, attribute)] =
          import_attribute(attribute);
    }
    return node;
  }

  template <class Sequence>
  Sequence read(const OrtOpAttr* attribute, OrtOpAttrType type) {
    // Asked with no room, it fails and says how much it needs.
    std::size_t bytes = 0;
    api_->ReleaseStatus(api_->ReadOpAttr(attribute, type, nullptr, 0, &bytes));
    Sequence items(bytes / sizeof(typename Sequence::value_type), 0);
    if (bytes > 0) api_.check(api_->ReadOpAttr(attribute, type, items.data(), bytes, &bytes));
    return items;
  }

  Attribute import_attribute(const OrtOpAttr* attribute) {
    OrtOpAttrType type = ORT_OP_ATTR_UNDEFINED;
    api_->ReleaseStatus(
        api_->OpAttr_GetType(attribute, &type));  // fails for kinds that it cannot name
    switch (type) {
      case ORT_OP_ATTR_INT:
        return read<Dims>(attribute, type).at(0);
      case ORT_OP_ATTR_INTS:
        return read<Dims>(attribute, type);
      case ORT_OP_ATTR_FLOAT:
        return read<std::vector<float>>(attribute, type).at(0);
      case ORT_OP_ATTR_STRING:
        return read<std::string>(attribute, type);
      case ORT_OP_ATTR_FLOATS:
        return read<std::vector<float>>(attribute, type);
      case ORT_OP_ATTR_STRINGS:
        return split_at_nulls(read<std::string>(attribute, type));
      case ORT_OP_ATTR_TENSOR:
        return import_tensor(attribute);
      default:
        return {};
    }
  }

  Attribute import_tensor(const OrtOpAttr* attribute) {
    OrtValue* tensor = nullptr;
    api_->ReleaseStatus(api_->OpAttr_GetTensorAttributeAsOrtValue(attribute, &tensor));
    const auto owned = Api::own(tensor, api_->ReleaseValue);
    if (tensor == nullptr || dtype_of(tensor) == DType::other) return {};
    return import_constant(tensor);
  }

  // By name, since a fused node has other objects for the same values than its graph has.
  std::vector<int> indices_of(const std::vector<const OrtValueInfo*>& infos) {
    std::vector<int> indices;
    for (const OrtValueInfo* info : infos) {
      const std::string name =
          info == nullptr ? "" : api_.get<const char*>(api_->GetValueInfoName, info);
      if (name.empty()) {
        indices.push_back(absent);
        continue;
      }
      const auto [entry, is_new] =
          indices_.try_emplace(name, static_cast<int>(graph.values.size()));
      if (is_new) graph.values.push_back(import_value(name, info));
      indices.push_back(entry->second);
    }
    return indices;
  }

  Value import_value(const std::string& name, const OrtValueInfo* info) {
    Value value{name};
    const OrtTypeInfo* type = nullptr;
    api_->ReleaseStatus(api_->GetValueInfoTypeInfo(info, &type));  // fails for a value with no type
    if (type == nullptr ||
        api_.get<ONNXType>(api_->GetOnnxTypeFromTypeInfo, type) != ONNX_TYPE_TENSOR)
      return value;
    const auto* tensor =
        api_.get<const OrtTensorTypeAndShapeInfo*>(api_->CastTypeInfoToTensorInfo, type);
    value.dtype =
        dtype_from_onnx(api_.get<ONNXTensorElementDataType>(api_->GetTensorElementType, tensor));
    if (api_->TensorTypeAndShape_HasShape(tensor)) {
      Dims& shape = value.shape.emplace(api_.get<std::size_t>(api_->GetDimensionsCount, tensor));
      api_.check(api_->GetDimensions(tensor, shape.data(), shape.size()));
    }
    value.is_constant = api_.get<bool>(api_->ValueInfo_IsConstantInitializer, info);
    const bool is_scalar =
        value.dtype != DType::other && value.shape == Dims(value.shape.value_or(Dims{}).size(), 1);
    if (value.is_constant && (with_constants_ || is_scalar))
      value.constant =
          import_constant(api_.get<const OrtValue*>(api_->ValueInfo_GetInitializerValue, info));
    return value;
  }

  DType dtype_of(const OrtValue* tensor) {
    const auto info =
        Api::own(api_.get<OrtTensorTypeAndShapeInfo*>(api_->GetTensorTypeAndShape, tensor),
                 api_->ReleaseTensorTypeAndShapeInfo);
    return dtype_from_onnx(
        api_.get<ONNXTensorElementDataType>(api_->GetTensorElementType, info.get()));
  }

  std::shared_ptr<const Constant> import_constant(const OrtValue* tensor) {
    const auto extents = shape_of(api_, tensor);
    Dims shape(extents.begin(), extents.end());
    const auto* start =
        static_cast<const std::byte*>(api_.get<const void*>(api_->GetTensorData, tensor));
    std::vector<std::byte> bytes(start,
                                 start + api_.get<std::size_t>(api_->GetTensorSizeInBytes, tensor));
    if (bytes.size() <= most_hashed_bytes)
      return Constant::known_by_its_bytes(dtype_of(tensor), std::move(shape), std::move(bytes));
    return std::make_shared<Constant>(
        Constant{Constant::fresh_id(), dtype_of(tensor), std::move(shape), std::move(bytes)});
  }

  const Api& api_;
  bool with_constants_;
  std::unordered_map<std::string, int> indices_;
};

}  // namespace

std::vector<const OrtNode*> nodes_of(const Api& api, const OrtGraph* graph) {
  return list<OrtNode>(api, graph, api->Graph_GetNumNodes, api->Graph_GetNodes);
}

Graph import_nodes(const Api& api, const OrtGraph* graph) {
  return Importer(api, graph, false).graph;
}

Graph import_group(const Api& api, const OrtGraph* graph, const OrtNode* fused) {
  Importer importer(api, graph, true);
  importer.graph.inputs = importer.inputs_of(fused);
  importer.graph.outputs = importer.outputs_of(fused);
  return std::move(importer.graph);
}

}  // namespace tensorbus::provider
