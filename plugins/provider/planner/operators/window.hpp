// The geometry that convolutions and pools share.
#pragma once

#include "planner/operators.hpp"

namespace tensorbus::provider {

/// How a window moves along one spatial axis, and in how many places it stops.
struct Sweep {
  std::int64_t size = 1, stride = 1, dilation = 1, before = 0, after = 0;
  std::int64_t count = 1;

  std::int64_t reach() const { return (size - 1) * dilation + 1; }
};

/// A node's attributes for each axis of `kernel`. It leaves `auto_pad` and `count` to the caller.
std::vector<Sweep> sweeps_of(const Node& node, const Dims& kernel);
/// The same, complete, for a window that moves over `x`.
std::vector<Sweep> sweeps_over(const Node& node, const Tensor& x, const Dims& kernel);
Window window_of(const Sweep& rows, const Sweep& columns);

std::string check_window(const Graph& graph, const Node& node);
std::vector<std::string_view> window_attributes_and(std::vector<std::string_view> more);

}  // namespace tensorbus::provider
