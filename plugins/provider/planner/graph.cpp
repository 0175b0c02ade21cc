#include "planner/graph.hpp"

#include <atomic>

#include "tensor/text.hpp"

namespace tensorbus::provider {

std::uint64_t Constant::fresh_id() {
  static std::atomic<std::uint64_t> last;
  return ++last;
}

std::string Graph::describe(const Node& node) const {
  const bool unnamed = node.name.empty() && !node.outputs.empty() && node.outputs[0] != absent;
  return detail::concat(node.type, ' ',
                        detail::quote(unnamed ? values[node.outputs[0]].name : node.name));
}

}  // namespace tensorbus::provider
