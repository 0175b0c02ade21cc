#include "serve/output_shapes.hpp"

#include <algorithm>

namespace tensorbus::detail {
namespace {

constexpr std::size_t max_remembered = 1024;

}  // namespace

std::optional<Dims> OutputShapes::declared(const Port& output,
                                           std::span<const Operand> inputs) const {
  const auto extent_named = [&](const std::string& name) -> std::int64_t {
    for (const auto& [port, tensor] : inputs) {
      const auto& names = session_.inputs[port].axis_names;
      const auto found = std::ranges::find(names, name);
      if (!name.empty() && found != names.end()) return tensor->shape()[found - names.begin()];
    }
    return -1;
  };
  std::optional<Dims> shape = output.shape;
  for (std::size_t axis = 0; shape && axis < shape->size(); ++axis) {
    std::int64_t& extent = (*shape)[axis];
    if (extent < 0) extent = extent_named(output.axis_names[axis]);
    if (extent < 0) return {};
  }
  return shape;
}

void OutputShapes::foretell(std::span<const Operand> inputs, Forecast& forecast) {
  const std::lock_guard lock(mutex_);
  auto seen = seen_.end();
  if (!seen_.empty()) {
    shape_key(inputs, key_);
    seen = seen_.find(key_);
  }
  forecast.assign(trust_.size(), std::nullopt);
  for (std::size_t output = 0; output < trust_.size(); ++output) {
    if (trust_[output] != Trust::none && seen != seen_.end()) {
      forecast[output] = seen->second[output];
    } else if (trust_[output] == Trust::declaration) {
      forecast[output] = declared(session_.outputs[output], inputs);
    }
  }
}

void OutputShapes::learn(std::span<const Operand> inputs, const Forecast& forecast,
                         std::span<const NamedTensor> outputs) {
  const std::lock_guard lock(mutex_);
  if (seen_.size() == max_remembered) seen_.clear();
  shape_key(inputs, key_);
  const auto [seen, is_new] = seen_.try_emplace(key_, outputs.size());
  for (std::size_t output = 0; output < outputs.size(); ++output) {
    const Dims& shape = outputs[output].tensor.shape();
    // ONNX Runtime takes no memory for an output whose shape contradicts its declaration.
    if (!fits(session_.outputs[output], shape) || (!is_new && seen->second[output] != shape)) {
      trust_[output] = Trust::none;
    } else if (forecast[output] && *forecast[output] != shape) {
      trust_[output] = Trust::experience;
    }
    seen->second[output] = shape;
  }
}

}  // namespace tensorbus::detail
