#include "planner/graph.hpp"

#include <atomic>

#include "tensor/text.hpp"

namespace tensorbus::provider {

std::uint64_t Constant::fresh_id() {
  static std::atomic<std::uint64_t> last;
  return ++last;
}

std::shared_ptr<const Constant> Constant::known_by_its_bytes(DType dtype, Dims shape,
                                                             std::vector<std::byte> bytes) {
  const std::uint64_t id =
      std::hash<std::string_view>{}({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
  return std::make_shared<Constant>(Constant{id, dtype, std::move(shape), std::move(bytes)});
}

std::string Graph::describe(const Node& node) const {
  const bool unnamed = node.name.empty() && !node.outputs.empty() && node.outputs[0] != absent;
  return detail::concat(node.type, ' ',
                        detail::quote(unnamed ? values[node.outputs[0]].name : node.name));
}

}  // namespace tensorbus::provider
