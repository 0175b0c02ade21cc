#include "serve/ports.hpp"

#include <algorithm>
#include <ostream>

#include "tensor/text.hpp"

namespace tensorbus {
namespace detail {
namespace {

constexpr std::string_view reading = "describe the model";

/// The calls that list one kind of port.
struct Listing {
  decltype(OrtApi::SessionGetInputCount) count;
  decltype(OrtApi::SessionGetInputName) name;
  decltype(OrtApi::SessionGetInputTypeInfo) type;
};

Port describe(std::string name, const OrtTypeInfo* type) {
  const Runtime& runtime = Runtime::get();
  const OrtTensorTypeAndShapeInfo* info = nullptr;
  runtime.check(runtime.api.CastTypeInfoToTensorInfo(type, &info), reading);
  if (!info) fail<Error>(quote(name), " is a sequence, a map or an optional, not a plain tensor");
  auto [element_type, shape] = ort::detail::type_and_shape(runtime.api, info);
  const auto dtype = ort::to_dtype(element_type);
  if (!dtype) fail<Error>(quote(name), " holds strings, or other elements that no tensor can");
  Port port{std::move(name), *dtype};
  if (!runtime.api.TensorTypeAndShape_HasShape(info)) return port;
  std::vector<const char*> names(shape.size(), "");
  runtime.check(runtime.api.GetSymbolicDimensions(info, names.data(), names.size()), reading);
  for (std::int64_t& extent : shape) extent = std::max<std::int64_t>(extent, -1);
  port.shape = shape;
  port.axis_names.assign(names.begin(), names.end());
  return port;
}

void append_ports(const OrtSession* session, const Listing& listing, std::vector<Port>& ports) {
  const Runtime& runtime = Runtime::get();
  std::size_t count = 0;
  runtime.check(listing.count(session, &count), reading);
  for (std::size_t index = 0; index < count; ++index) {
    char* text = nullptr;
    runtime.check(listing.name(session, index, runtime.allocator, &text), reading);
    std::string name = text;
    runtime.allocator->Free(runtime.allocator, text);
    OrtTypeInfo* type = nullptr;
    runtime.check(listing.type(session, index, &type), reading);
    const Owned<OrtTypeInfo> owner(type, runtime.api.ReleaseTypeInfo);
    ports.push_back(describe(std::move(name), type));
  }
}

}  // namespace

void shape_key(std::span<const Operand> operands, std::vector<std::int64_t>& key) {
  key.clear();
  for (const auto& [port, tensor] : operands) {
    key.push_back(static_cast<std::int64_t>(port));
    key.push_back(static_cast<std::int64_t>(tensor->rank()));
    key.insert(key.end(), tensor->shape().begin(), tensor->shape().end());
  }
}

bool fits(const Port& port, const Dims& shape) {
  const auto allows = [](std::int64_t declared, std::int64_t extent) {
    return declared == extent || declared < 0;
  };
  return !port.shape || std::ranges::equal(*port.shape, shape, allows);
}

Ports::Ports(const OrtSession* session, Side side, std::optional<Device> device,
             std::optional<Device> gpu)
    : side_(side) {
  const OrtApi& api = Runtime::get().api;
  const bool inputs = side == Side::inputs;
  append_ports(session,
               inputs ? Listing{api.SessionGetInputCount, api.SessionGetInputName,
                                api.SessionGetInputTypeInfo}
                      : Listing{api.SessionGetOutputCount, api.SessionGetOutputName,
                                api.SessionGetOutputTypeInfo},
               ports_);
  std::vector<const OrtMemoryInfo*> places(ports_.size());
  const auto locate =
      inputs ? api.SessionGetMemoryInfoForInputs : api.SessionGetMemoryInfoForOutputs;
  if (!ort::detail::message_of(api, locate(session, places.data(), places.size())).empty()) {
    std::ranges::fill(places, nullptr);
  }
  // ONNX Runtime names no reader's device for an input that has no reader.
  std::vector<const OrtEpDevice*> readers(gpu ? ports_.size() : 0);
  if (gpu && !ort::detail::message_of(
                  api, api.SessionGetEpDeviceForInputs(session, readers.data(), readers.size()))
                  .empty()) {
    readers.clear();
  }
  if (inputs) {
    required_ = ports_.size();
    append_ports(
        session,
        {api.SessionGetOverridableInitializerCount, api.SessionGetOverridableInitializerName,
         api.SessionGetOverridableInitializerTypeInfo},
        ports_);
  }
  places.resize(ports_.size());
  for (std::size_t index = 0; index < ports_.size(); ++index) {
    const OrtMemoryInfo* place = places[index];
    const auto home = place ? ort::detail::device_of(api, place) : device;
    const bool pinned =
        place && api.MemoryInfoGetDeviceMemType(place) != OrtDeviceMemoryType_DEFAULT;
    const bool unread = index < readers.size() && !readers[index] && home == Device::cpu();
    ports_[index].device = unread ? *gpu : home.value_or(Device::cpu());
    unread_.push_back(static_cast<char>(unread));
    ports_[index].optional = inputs && index >= required_;
    in_place_.push_back(static_cast<char>(home && !pinned));
  }
  // ONNX lets a model list an output twice, but a binding has one place for each name.
  for (std::size_t index = ports_.size(); index-- > 0;) {
    if (find(ports_[index].name) == index) continue;
    ports_.erase(ports_.begin() + static_cast<std::ptrdiff_t>(index));
    in_place_.erase(in_place_.begin() + static_cast<std::ptrdiff_t>(index));
    unread_.erase(unread_.begin() + static_cast<std::ptrdiff_t>(index));
  }
}

std::size_t port_named(std::span<const Port> ports, std::string_view name, const char* noun) {
  for (std::size_t port = 0; port < ports.size(); ++port) {
    if (ports[port].name == name) return port;
  }
  fail<ArgumentError>("the model has no ", noun, ' ', quote(name), "; it has ", names_of(ports));
}

void refuse(const Port& port, const char* noun, const TensorView& tensor) {
  fail<ArgumentError>("the ", noun, ' ', quote(port.name), " expected ", port, ", but got ",
                      tensor.dtype(), ' ', tensor.shape());
}

void Ports::match(std::span<const NamedTensor> tensors, std::vector<Operand>& operands) const {
  operands.clear();
  const auto is_given = [&](std::size_t port) {
    return std::ranges::find(operands, port, &Operand::port) != operands.end();
  };
  std::size_t required = 0;
  for (const auto& [name, tensor] : tensors) {
    const std::size_t index = find(name);
    const Port& port = ports_[index];
    if (is_given(index)) fail<ArgumentError>("the ", noun(), ' ', quote(name), " is given twice");
    if (tensor.dtype() != port.dtype || !fits(port, tensor.shape())) refuse(port, noun(), tensor);
    if (!ort::detail::is_aligned(tensor)) ort::detail::require_plain_layout(tensor);
    operands.push_back({index, &tensor});
    required += index < required_;
  }
  for (std::size_t port = 0; required < required_; ++port) {
    if (is_given(port)) continue;
    fail<ArgumentError>("the input ", quote(ports_[port].name), " (", ports_[port], ") is missing");
  }
}

std::string names_of(std::span<const Port> ports) {
  std::string names;
  for (const Port& port : ports) {
    if (!port.optional) names += (names.empty() ? "" : ", ") + quote(port.name);
  }
  return names.empty() ? "none" : names;
}

}  // namespace detail

std::ostream& operator<<(std::ostream& out, const Port& port) {
  out << port.dtype;
  if (!port.shape) return out << " of any shape";
  out << " [";
  for (std::size_t axis = 0; axis < port.shape->size(); ++axis) {
    if (axis > 0) out << ", ";
    if ((*port.shape)[axis] >= 0) {
      out << (*port.shape)[axis];
    } else {
      out << (axis < port.axis_names.size() && !port.axis_names[axis].empty()
                  ? port.axis_names[axis]
                  : "?");
    }
  }
  return out << ']';
}

}  // namespace tensorbus
