// Exporters spell attention in many ways, but after lowering each is two products around a softmax.
#include <algorithm>
#include <cmath>

#include "planner/passes.hpp"
#include "planner/passes/rewriting.hpp"

namespace tensorbus::provider {
namespace {

/// In float32, adding such a number hides a score just as replacing the score by it does.
constexpr double hiding_number = -1e9;

/// The step that writes the view in row-major order, for one reader that takes it so.
const Step* rows_from(const Builder& builder, const Tensor& view) {
  const auto are_rows = [](const Tensor& x) { return x.is_dense(row_major(x.rank())); };
  const std::optional<Position> writer = writer_of(builder, view);
  const bool fits = writer && covers(builder, view) && are_rows(view) &&
                    are_rows((*writer)->output) && builder.flow.readers(view.buffer).size() == 1;
  return fits ? &**writer : nullptr;
}

const MatMul* bare_product(const Step* step) {
  const auto* work = step != nullptr ? std::get_if<MatMul>(&step->work) : nullptr;
  return work != nullptr && step->inputs.size() == 2 && step->epilogue.empty() ? work : nullptr;
}

/// `x` if the formula is `isnan(x) ? 0 : x`.
std::optional<Formula> guarded(const Formula& formula) {
  if (formula.op() != Op::select || formula.operand(1).number() != 0) return std::nullopt;
  const Formula& test = formula.operand(0);
  const Formula& x = formula.operand(2).unrounded();
  const bool is_guard = test.op() == Op::not_equal && test.operand(0).unrounded().is(x) &&
                        test.operand(1).unrounded().is(x);
  return is_guard ? std::optional(x) : std::nullopt;
}

/// The factor and the rest, if the formula is a multiple of something.
std::optional<std::pair<double, Formula>> multiple_in(const Formula& formula) {
  if (formula.op() != Op::multiply && formula.op() != Op::divide) return std::nullopt;
  if (const std::optional<double> right = formula.operand(1).number())
    return std::pair(formula.op() == Op::divide ? 1 / *right : *right, formula.operand(0));
  const std::optional<double> left = formula.operand(0).number();
  if (left && formula.op() == Op::multiply) return std::pair(*left, formula.operand(1));
  return std::nullopt;
}

/// scale * scores + mask.
struct Logits {
  double scale = 1;
  std::optional<Formula> mask;
};

std::optional<Logits> logits_in(const Formula& rounded, int scores) {
  const auto is_apart = [&](const Formula& formula) {
    std::vector<Tensor> tensors;
    formula.flatten(tensors);
    return std::ranges::count(tensors, scores, &Tensor::buffer) == 0;
  };
  const Formula& formula = rounded.unrounded();
  if (formula.op() == Op::input) return is_apart(formula) ? std::nullopt : std::optional(Logits{});
  std::optional<Logits> logits;
  if (const auto multiple = multiple_in(formula)) {
    logits = logits_in(multiple->second, scores);
    if (!logits) return std::nullopt;
    logits->scale *= multiple->first;
    if (logits->mask) logits->mask = *logits->mask * multiple->first;
  } else if (formula.op() == Op::add || formula.op() == Op::subtract) {
    const std::size_t side = formula.op() == Op::add && is_apart(formula.operand(0)) ? 1 : 0;
    const Formula& other = formula.operand(1 - side);
    if (is_apart(other)) logits = logits_in(formula.operand(side), scores);
    if (!logits) return std::nullopt;
    const bool is_all = !logits->mask && formula.op() == Op::add;
    logits->mask = is_all ? other : apply(formula.op(), logits->mask.value_or(0.0), other);
  } else if (formula.op() == Op::select && is_apart(formula.operand(0))) {
    const std::size_t side = formula.operand(1).number() ? 2 : 1;
    const Formula& filler = formula.operand(3 - side);
    if (filler.number().value_or(0) <= hiding_number)
      logits = logits_in(formula.operand(side), scores);
    if (!logits) return std::nullopt;
    const Formula kept = logits->mask.value_or(0.0);
    logits->mask = side == 1 ? where(formula.operand(0), kept, filler)
                             : where(formula.operand(0), filler, kept);
  }
  return logits;
}

/// Where the view's elements came from, past copies, and past factors if `scale` can take them.
Tensor origin_of(const Builder& builder, Tensor view, double* scale) {
  for (;;) {
    Formula value = expanded(builder, view);
    double factor = 1;
    for (auto multiple = multiple_in(value); multiple && scale != nullptr;
         multiple = multiple_in(value)) {
      factor *= multiple->first;
      value = multiple->second;
    }
    if (value.op() != Op::input || value.type() != view.dtype ||
        value.tensor().buffer == view.buffer)
      return view;
    if (scale != nullptr) *scale *= factor;
    view = value.tensor();
  }
}

struct Match {
  const Step* first;
  const Step* softmax;
  Logits logits;
  bool is_guarded;
};

std::optional<Match> match(const Builder& builder, const Step& second) {
  const MatMul* weighing = bare_product(&second);
  if (weighing == nullptr || weighing->alpha != 1 || size_of(second.output.dtype) != 2 ||
      weighing->n % 8 != 0 || weighing->n > 128) {
    return std::nullopt;
  }
  const Step* softmax = rows_from(builder, second.inputs[0]);
  bool is_guarded = false;
  if (softmax != nullptr && is<Elementwise>(*softmax)) {
    const Formula value = value_of(*softmax).unrounded();
    is_guarded = guarded(value).has_value();
    const Formula odds = guarded(value).value_or(value);
    softmax = odds.op() == Op::input ? rows_from(builder, odds.tensor()) : nullptr;
  }
  const auto* work = softmax != nullptr ? std::get_if<Normalize>(&softmax->work) : nullptr;
  if (work == nullptr || work->norm != Norm::softmax || !softmax->epilogue.empty() ||
      work->axes != Dims{std::ssize(softmax->output.shape) - 1} ||
      softmax->output.shape.back() != weighing->k) {
    return std::nullopt;
  }
  for (const Tensor& scores : softmax->inputs) {
    const Step* first = rows_from(builder, scores);
    const MatMul* scoring = bare_product(first);
    if (scoring == nullptr || first->output.dtype != second.output.dtype ||
        std::tie(scoring->batch, scoring->m, scoring->n, scoring->k) !=
            std::tie(weighing->batch, weighing->m, weighing->k, weighing->n) ||
        std::ranges::count(softmax->inputs, scores.buffer, &Tensor::buffer) != 1) {
      continue;
    }
    const auto logits =
        logits_in(Formula::of(work->source, formulas_of(softmax->inputs)), scores.buffer);
    if (logits) return Match{first, softmax, *logits, is_guarded};
  }
  return std::nullopt;
}

/// Exporters write such a mask where the model was given none.
bool is_all_zeros(const Builder& builder, const Tensor& mask) {
  return builder.is_constant(mask) &&
         std::ranges::all_of(builder.read_reals(mask.without_repeats()), std::logical_not{});
}

void fuse(Builder& builder, Position at, const Match& found) {
  const auto& [batch, m, n, d, alpha, addends] = std::get<MatMul>(found.first->work);
  // Batch and heads are apart in one of the three, if only in the mask.
  std::int64_t heads = batch;
  for (const Step* step : {&*at, found.first, found.softmax}) {
    const Dims& shape = step->output.shape;
    if (shape.size() > 3 && shape[shape.size() - 2] == m) heads = shape[shape.size() - 3];
  }
  builder.work_at(at, found.softmax->name);
  const auto by_head = [&](const Tensor& x, std::int64_t rows, std::int64_t columns) {
    return builder.reshape(x, {batch / heads, heads, rows, columns});
  };
  double scale = found.logits.scale * alpha;
  Step step{.output = by_head(at->output, m, d), .name = found.softmax->name};
  step.inputs = {origin_of(builder, by_head(found.first->inputs[0], m, d), &scale),
                 origin_of(builder, by_head(found.first->inputs[1], n, d), &scale),
                 origin_of(builder, by_head(at->inputs[1].transposed(), n, d), nullptr)};
  if (!(scale > 0) || !std::isnormal(static_cast<float>(scale))) return;
  if (const std::optional<Formula>& mask = found.logits.mask) {
    const Tensor values =
        mask->op() == Op::input ? mask->tensor() : builder.store(*mask, DType::float32);
    if (!is_all_zeros(builder, values))
      step.inputs.push_back(by_head(values.broadcast_to(found.softmax->output.shape), m, n));
  }
  step.work = Attention{static_cast<float>(scale), step.inputs.size() > 3, found.is_guarded};
  builder.flow.replace(at, std::move(step));
}

}  // namespace

void recognise_attention(Builder& builder) {
  for (const auto at : builder.flow.positions()) {
    if (const std::optional<Match> found = match(builder, *at)) fuse(builder, at, *found);
  }
}

}  // namespace tensorbus::provider
