#include "planner/passes.hpp"
#include "planner/passes/rewriting.hpp"

namespace tensorbus::provider {
namespace {

bool share_innermost_axis(const Tensor& a, const Tensor& b) {
  for (std::size_t axis = 0; axis < a.rank(); ++axis) {
    if (a.shape[axis] > 1 && a.strides[axis] == 1) return b.strides[axis] == 1;
  }
  return true;
}

bool make_needless(Builder& builder, Position copy) {
  const Tensor& from = copy->inputs[0];
  const Tensor& to = copy->output;
  const auto move = [&](const Tensor& layout, const Tensor& target) {
    return relocate(builder, layout, target, copy,
                    [&](const Step& step) { return is_arranged(builder, step); });
  };
  const bool reads_all = covers(builder, from);
  const bool alone = builder.flow.readers(from.buffer).size() == 1;
  if (reads_all && alone && move(from, to)) return true;
  if (writer_of(builder, to) && move(to, from)) return true;
  // The other readers must lose neither precision nor their order of access.
  return reads_all && !alone && builder.place_of(to) == Place::arena && from.dtype == to.dtype &&
         share_innermost_axis(from, to) && move(from, to);
}

}  // namespace

void drop_copies(Builder& builder) {
  for (const auto at : builder.flow.positions()) {
    if (is_copy(*at) && !at->pinned && make_needless(builder, at)) builder.flow.erase(at);
  }
}

}  // namespace tensorbus::provider
