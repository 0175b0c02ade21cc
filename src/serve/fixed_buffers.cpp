#include "serve/fixed_buffers.hpp"

#include "tensor/text.hpp"
#include "tensorbus/memory.hpp"

namespace tensorbus::detail {
namespace {

// A provider keeps its graphs until the session ends, so further shapes run without one.
constexpr std::size_t max_graphs = 16;

std::vector<Tensor> allocate_like(std::span<const Operand> operands, const Ports& ports) {
  std::vector<Tensor> buffers;
  for (const auto& [port, tensor] : operands) {
    buffers.push_back(allocate(tensor->shape(), tensor->dtype(), ports[port].device));
  }
  return buffers;
}

}  // namespace

const FixedBuffers::Set* FixedBuffers::find(std::span<const Operand> inputs,
                                            std::span<const Operand> outputs) {
  const bool has_graph_ids = session_.provider.has_graph_ids();
  if (!has_late(outputs)) {
    shape_key(inputs, key_.first);
    shape_key(outputs, key_.second);
    if (const auto found = sets_.find(key_); found != sets_.end()) return &found->second;
    if (sets_.size() < (has_graph_ids ? max_graphs : 1)) {
      Set set{static_cast<int>(sets_.size()), allocate_like(inputs, session_.inputs),
              allocate_like(outputs, session_.outputs)};
      return &sets_.emplace(key_, std::move(set)).first->second;
    }
  }
  if (has_graph_ids) return nullptr;
  fail<ArgumentError>("the provider ", session_.provider.name(), " has one graph, so all shapes ",
                      "must be declared and must never change. Turn its graphs off");
}

}  // namespace tensorbus::detail
