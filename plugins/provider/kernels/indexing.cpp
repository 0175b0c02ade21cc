#include "kernels/indexing.hpp"

#include <algorithm>
#include <bit>

namespace tensorbus::provider {
namespace {

using std::to_string;

std::string terms_of(const std::vector<Run>& runs, const std::string& index) {
  std::string text;
  std::int64_t inner = 1;
  for (const Run& run : runs) {
    if (run.stride != 0) {
      text += " + int(" + index;
      if (inner != 1) text += " / " + to_string(inner);
      if (&run != &runs.back()) text += " % " + to_string(run.size);
      text += run.stride == 1 ? ")" : ") * " + to_string(run.stride);
    }
    inner *= run.size;
  }
  return text;
}

}  // namespace

std::string Position::parameters() const {
  std::string text = "const Arguments& a";
  for (const Index& index : indices) text += ", unsigned " + index.name;
  return text;
}

std::vector<Run> runs_of(const Tensor& tensor, const Dims& axes) {
  std::vector<Run> runs;
  for (std::size_t i = axes.size(); i-- > 0;) {
    const Run next{tensor.shape[axes[i]], tensor.strides[axes[i]]};
    if (next.size == 1) continue;
    if (!runs.empty() && next.stride == runs.back().stride * runs.back().size) {
      runs.back().size *= next.size;
    } else {
      runs.push_back(next);
    }
  }
  return runs;
}

Run innermost_run(const Tensor& tensor, const Dims& axes) {
  const std::vector<Run> runs = runs_of(tensor, axes);
  return runs.empty() ? Run{} : runs.front();
}

std::int64_t count_along(const Tensor& tensor, const Dims& axes) {
  std::int64_t count = 1;
  for (const std::int64_t axis : axes) count *= tensor.shape[axis];
  return count;
}

int width_dividing(std::int64_t size, std::int64_t most) {
  int width = 1;
  while (2 * width <= most && size % (2 * width) == 0) width *= 2;
  return width;
}

std::string offset_of(const Tensor& tensor, const Position& position, bool of_lane) {
  std::string text;
  for (const Index& index : position.indices) {
    const std::vector<Run> runs = runs_of(tensor, index.axes);
    if (runs.empty()) continue;
    if (!of_lane || position.width == 1 || &index != &position.wide()) {
      text += terms_of(runs, index.name);
    } else if (runs[0].size % position.width == 0) {
      text += terms_of(runs, index.name) + " + lane * " + to_string(runs[0].stride);
    } else {
      text += terms_of(runs, "(" + index.name + " + lane)");
    }
  }
  return text.empty() ? "0" : text.substr(3);
}

bool is_packed(const Tensor& tensor, const Position& position) {
  const int width = position.width;
  if (width == 1 || !std::has_single_bit(static_cast<unsigned>(width))) return false;
  const std::int64_t unit =
      std::min<std::int64_t>(width, static_cast<int>(vector_alignment / size_of(tensor.dtype)));
  for (const Index& index : position.indices) {
    std::vector<Run> runs = runs_of(tensor, index.axes);
    if (&index == &position.wide()) {
      if (runs.empty() || runs[0].stride != 1 || runs[0].size % width != 0) return false;
      runs.erase(runs.begin());
    }
    if (std::ranges::any_of(runs, [&](const Run& run) { return run.stride % unit != 0; }))
      return false;
  }
  return tensor.offset % unit == 0;
}

}  // namespace tensorbus::provider
