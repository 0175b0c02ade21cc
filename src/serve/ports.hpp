#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "serve/port_names.hpp"
#include "serve/runtime.hpp"
#include "tensorbus/model.hpp"

namespace tensorbus::detail {

/// A tensor at one of a model's inputs or outputs.
struct Operand {
  std::size_t port = 0;
  /// Null for an output that ONNX Runtime allocates, since its shape is not known yet.
  const Tensor* tensor = nullptr;
};

inline bool has_late(std::span<const Operand> outputs) {
  return std::ranges::any_of(outputs, [](const Operand& output) { return !output.tensor; });
}

/// The operands' ports and shapes, as one value that can be compared.
void shape_key(std::span<const Operand> operands, std::vector<std::int64_t>& key);

/// A model's inputs, or its outputs.
class Ports {
 public:
  enum class Side { inputs, outputs };

  /// `device` is where the model runs if it is all on one; no value if it is split.
  /// `gpu` is that of a provider which reads all of its inputs there.
  Ports(const OrtSession* session, Side side, std::optional<Device> device,
        std::optional<Device> gpu = {});

  std::span<const Port> all() const { return ports_; }
  std::size_t size() const { return ports_.size(); }
  const Port& operator[](std::size_t port) const { return ports_[port]; }
  /// False if ONNX Runtime copies the tensor once more, to memory that we cannot give it.
  bool is_used_in_place(std::size_t port) const { return in_place_[port]; }
  /// True for an input of a GPU model that no node reads. ONNX Runtime would fetch it to the host.
  bool is_unread(std::size_t port) const { return unread_[port]; }

  /// Pairs each tensor with the port of its name. Throws `ArgumentError` for a name that is unknown
  /// or repeated, a missing input, or a tensor that its port does not take.
  void match(std::span<const NamedTensor> tensors, std::vector<Operand>& operands) const;

 private:
  std::size_t find(const std::string& name) const { return port_named(ports_, name, noun()); }
  const char* noun() const { return side_ == Side::inputs ? "input" : "output"; }

  Side side_;
  std::vector<Port> ports_;
  std::vector<char> in_place_, unread_;
  std::size_t required_ = 0;  // These come first.
};

}  // namespace tensorbus::detail
