// d / sqrt(mean(d * d) + epsilon) is an RMS norm, and a standard one if d = x - mean(x).
#include <algorithm>

#include "planner/passes.hpp"
#include "planner/passes/rewriting.hpp"

namespace tensorbus::provider {
namespace {

bool names(const Formula& formula, const Tensor& view) {
  return formula.op() == Op::input && formula.tensor().is_same_view(view);
}

struct Mean {
  Formula source;
  Dims axes;
};

/// If the leaf is a mean that is broadcast back over the axes which it reduced.
std::optional<Mean> mean_in(const Builder& builder, const Formula& leaf) {
  if (leaf.op() != Op::input) return std::nullopt;
  const Tensor& view = leaf.tensor();
  const std::optional<Position> writer = writer_of(builder, view);
  const auto* work = writer ? std::get_if<Reduce>(&(*writer)->work) : nullptr;
  if (work == nullptr || work->reduction != Reduction::mean || !(*writer)->epilogue.empty() ||
      (*writer)->inputs[0].shape != view.shape ||
      !(*writer)->output.broadcast_to(view.shape).is_same_view(view)) {
    return std::nullopt;
  }
  Dims axes = row_major(view.rank());
  std::erase_if(
      axes, [&](std::int64_t axis) { return (*writer)->output.shape[axis] == view.shape[axis]; });
  return Mean{Formula::of(work->source, formulas_of((*writer)->inputs)), axes};
}

/// The step that divides `d` by `root`, if that is the root of its mean square.
std::optional<Step> norm_of(const Builder& builder, const Formula& d, const Formula& root) {
  if (d.op() != Op::input || held_as(d.type()) != DType::float32 || root.op() != Op::sqrt)
    return std::nullopt;
  Formula variance = root.operand(0);
  double epsilon = 0;
  if (const Formula sum = expanded(builder, variance); sum.op() == Op::add) {
    const std::size_t side = sum.operand(0).number() ? 0 : 1;
    if (!sum.operand(side).number()) return std::nullopt;
    epsilon = *sum.operand(side).number();
    variance = sum.operand(1 - side);
  }
  const std::optional<Mean> mean = mean_in(builder, variance);
  if (!mean) return std::nullopt;
  const Formula square = expanded(builder, mean->source);
  if (square.op() != Op::multiply || !names(square.operand(0), d.tensor()) ||
      !names(square.operand(1), d.tensor())) {
    return std::nullopt;
  }
  Norm norm = Norm::rms;
  Tensor x = d.tensor();
  const Formula difference = expanded(builder, d);
  if (difference.op() == Op::subtract && difference.operand(0).op() == Op::input) {
    const std::optional<Mean> centre = mean_in(builder, difference.operand(1));
    if (centre && centre->axes == mean->axes &&
        names(centre->source, difference.operand(0).tensor())) {
      norm = Norm::standard;
      x = difference.operand(0).tensor();
    }
  }
  return Step{Normalize{norm, mean->axes, static_cast<float>(epsilon), {{Op::input, x.dtype}}},
              {x}};
}

std::optional<Step> norm_in(const Builder& builder, const Formula& y) {
  if (y.op() == Op::divide) return norm_of(builder, y.operand(0), expanded(builder, y.operand(1)));
  for (std::size_t side = 0; y.op() == Op::multiply && side < 2; ++side) {
    const Formula inverse = expanded(builder, y.operand(1 - side));
    if (inverse.op() != Op::divide || inverse.operand(0).number() != 1) continue;
    if (auto step = norm_of(builder, y.operand(side), expanded(builder, inverse.operand(1))))
      return step;
  }
  return std::nullopt;
}

/// In log(sum(exp(d))), a term of 1 would round all the small ones away, so it is kept apart.
void keep_small_terms(Builder& builder, Position at) {
  const Formula y = value_of(*at);
  if (y.op() != Op::log || y.operand(0).op() != Op::input) return;
  const std::optional<Position> sum = writer_of(builder, y.operand(0).tensor());
  const auto* work = sum ? std::get_if<Reduce>(&(*sum)->work) : nullptr;
  if (work == nullptr || work->reduction != Reduction::sum || !names(y.operand(0), (*sum)->output))
    return;
  const Formula term = expanded(builder, Formula::of(work->source, formulas_of((*sum)->inputs)));
  if (term.op() != Op::exp) return;
  Dims axes = row_major(at->output.rank());
  std::erase_if(axes, [&](std::int64_t axis) { return at->output.shape[axis] != 1; });
  builder.work_at(at, at->name);
  const Formula is_one = equal(term.operand(0), 0);
  const Formula ones = builder.reduce(Reduction::sum, is_one.cast(y.type()), axes);
  const Formula rest = builder.reduce(Reduction::sum, where(is_one, 0, term), axes);
  Step step = *at;
  set_epilogue(step,
               where(less(0, ones), apply(Op::log1p, rest + (ones - 1)), apply(Op::log, rest)));
  builder.flow.replace(at, std::move(step));
}

}  // namespace

void recognise_norms(Builder& builder) {
  for (const auto at : builder.flow.positions()) {
    if (!is<Elementwise>(*at)) continue;
    keep_small_terms(builder, at);
    std::optional<Step> step = norm_in(builder, value_of(*at));
    if (!step) continue;
    step->output = at->output;
    step->name = at->name;
    builder.flow.replace(at, std::move(*step));
  }
}

}  // namespace tensorbus::provider
