#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "serve/session.hpp"

namespace tensorbus::detail {

/// For a provider that replays a graph without looking at what is bound: one set of buffers, and
/// one graph, for each set of shapes. For one thread at a time.
class FixedBuffers {
 public:
  struct Set {
    int graph = 0;
    std::vector<Tensor> inputs, outputs;  // In the order of the operands.
  };

  explicit FixedBuffers(const Session& session) : session_(session) {}

  /// Null if this run must do without a graph. Throws `ArgumentError` if the provider cannot.
  const Set* find(std::span<const Operand> inputs, std::span<const Operand> outputs);

 private:
  const Session& session_;
  std::map<std::pair<std::vector<std::int64_t>, std::vector<std::int64_t>>, Set> sets_;
  decltype(sets_)::key_type key_;
};

}  // namespace tensorbus::detail
