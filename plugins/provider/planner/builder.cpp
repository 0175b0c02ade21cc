#include "planner/builder.hpp"

#include <algorithm>
#include <cmath>
#include <stdexcept>

#include "planner/recipe.hpp"
#include "planner/views.hpp"
#include "tensor/text.hpp"

namespace tensorbus::provider {
namespace {

bool is_narrow_float(DType dtype) { return dtype == DType::float16 || dtype == DType::bfloat16; }

/// Broadcasts the tensors to one shape, and returns that.
Dims broadcast_together(std::vector<Tensor>& tensors) {
  Dims shape;
  for (const Tensor& tensor : tensors) shape = broadcast(shape, tensor.shape);
  count_of(shape);
  for (Tensor& tensor : tensors) tensor = tensor.broadcast_to(shape);
  return shape;
}

/// What a reduction of no elements gives.
Formula neutral_of(Reduction reduction, DType dtype) {
  if (reduction == Reduction::product) return 1.0;
  if (reduction != Reduction::max && reduction != Reduction::min) return 0.0;
  const bool low = reduction == Reduction::max;
  if (is_float(dtype)) return low ? -HUGE_VAL : HUGE_VAL;
  const bool is_unsigned =
      dtype == DType::uint8 || dtype == DType::uint16 || dtype == DType::uint32;
  const std::int64_t highest = INT64_MAX >> (64 - 8 * size_of(dtype) - (is_unsigned ? 1 : 0));
  return Formula::integer(low ? ~highest : highest, dtype);
}

}  // namespace

void Builder::work_at(Flow::Position before, std::string name) {
  cursor_ = before;
  name_ = std::move(name);
}

Tensor Builder::allocate(DType dtype, const Dims& shape, const Dims& order, Place place,
                         std::size_t position) {
  plan.buffers.push_back({place, count_of(shape) * size_of(dtype), position});
  return {static_cast<int>(plan.buffers.size() - 1), dtype, shape,
          dense_strides(shape, order.empty() ? row_major(shape.size()) : order)};
}

Tensor Builder::add(Tensor whole, std::vector<Step> steps, bool padded) {
  std::erase_if(steps, [](const Step& step) { return step.output.count() == 0; });
  if (steps.empty()) return filled(whole.dtype, whole.shape, 0);
  const auto is_known = [&](const Step& step) {
    return std::ranges::all_of(step.inputs, [&](const Tensor& x) { return is_constant(x); });
  };
  if (std::ranges::all_of(steps, is_known))
    return define(std::move(whole), Recipe::of(plan, std::move(steps)));
  plan.buffers[whole.buffer].padded = padded;
  for (Step& step : steps) emit(std::move(step));
  return whole;
}

Tensor Builder::add(Step step) {
  Tensor whole = step.output;
  return add(std::move(whole), {std::move(step)});
}

void Builder::emit(Step step) {
  step.name = name_;
  if (step.output.count() > 0) flow.insert(cursor_, std::move(step));
}

Step Builder::copy(const Tensor& from, const Tensor& to) {
  return {Elementwise{}, {from}, to, {{Op::input, from.dtype}}};
}

Tensor Builder::compute(const Formula& formula, DType declared, const Dims& order) {
  if (held_as(declared) != DType::float32) return store(formula, declared, order);
  std::vector<Tensor> inputs;
  formula.flatten(inputs);
  const bool narrow =
      is_narrow_float(formula.type()) || std::ranges::any_of(inputs, [&](const Tensor& input) {
        return is_narrow_float(input.dtype) && !is_constant(input);
      });
  return store(formula, narrow ? storage_for(declared) : DType::float32, order);
}

Tensor Builder::store(const Formula& formula, DType dtype, const Dims& order) {
  Step step{Elementwise{}};
  std::vector<Tensor> tensors;
  const Expression expression = formula.flatten(tensors);
  const Dims shape = broadcast_together(tensors);
  // Along an axis on which all inputs repeat, so does the result.
  Dims distinct(shape.size(), 1);
  for (const Tensor& tensor : tensors)
    distinct = broadcast(distinct, tensor.without_repeats().shape);
  std::vector<Formula> inputs;
  for (Tensor& tensor : tensors) {
    tensor.shape = distinct;
    inputs.push_back(literal_or(tensor));
  }
  for (const Term& term : expression) {
    if (term.op == Op::fetch) inputs[term.integer] = tensors[term.integer];
  }
  step.epilogue = Formula::of(expression, inputs).flatten(step.inputs);
  step.output = allocate(dtype, distinct, order.empty() ? order_among(tensors, distinct) : order);
  return add(std::move(step)).broadcast_to(shape);
}

Tensor Builder::reduce(Reduction reduction, const Formula& source, const Dims& axes) {
  Step step;
  step.work = Reduce{reduction, source.flatten(step.inputs)};
  const Dims domain = broadcast_together(step.inputs);
  Dims shape = domain;
  for (const std::int64_t axis : axes) shape[axis] = 1;
  const DType dtype = held_as(source.type());
  if (count_of(domain) == 0)
    return store(neutral_of(reduction, source.type()), dtype).broadcast_to(shape);
  if (shape == domain) return store(source, dtype);
  step.output = allocate(dtype, shape, order_among(step.inputs, domain));
  return add(std::move(step));
}

Tensor Builder::normalize(Norm norm, const Tensor& x, Dims axes, float epsilon, DType dtype) {
  std::ranges::sort(axes);
  return add({Normalize{norm, std::move(axes), epsilon, {{Op::input, x.dtype}}},
              {x},
              allocate(dtype, x.shape, order_among({x}, x.shape))});
}

Tensor Builder::arrange(const Tensor& tensor, DType dtype, const Dims& order) {
  return add(copy(tensor, allocate(dtype, tensor.shape, order)));
}

Tensor Builder::pad(const Tensor& tensor, DType dtype, const Dims& order, const Dims& before,
                    const Dims& after) {
  Dims shape = tensor.shape;
  for (std::size_t i = 0; i < shape.size(); ++i) shape[i] += before[i] + after[i];
  if (shape == tensor.shape) return tensor;
  const Tensor whole = allocate(dtype, shape, order);
  Tensor inside = whole;
  for (std::size_t i = 0; i < shape.size(); ++i)
    inside = inside.sliced(i, before[i], tensor.shape[i]);
  return add(whole, {copy(tensor, inside)}, true);
}

Tensor Builder::reshape(const Tensor& tensor, const Dims& shape, const Dims& order) {
  if (count_of(shape) != tensor.count()) {
    detail::fail<std::invalid_argument>("the shape ", to_string(tensor.shape), " cannot become ",
                                        to_string(shape));
  }
  if (std::optional<Tensor> view = view_as(tensor, shape)) return *view;
  Tensor whole = allocate(tensor.dtype, shape, order);
  const std::optional<Tensor> place = view_as(whole, tensor.shape);
  return place ? add(std::move(whole), {copy(tensor, *place)}) : reshape(tensor, shape);
}

Tensor Builder::join(const std::vector<Tensor>& parts, std::size_t axis, DType dtype) {
  // Neighbouring slices of one tensor stay together, so that it can be written in place.
  std::vector<Tensor> runs;
  Dims shape = parts.at(0).shape;
  shape[axis] = 0;
  for (const Tensor& part : parts) {
    if (part.shape[axis] == 0) continue;
    shape[axis] += part.shape[axis];
    if (!runs.empty() &&
        runs.back().sliced(axis, runs.back().shape[axis], part.shape[axis]).is_same_view(part)) {
      runs.back().shape[axis] += part.shape[axis];
    } else {
      runs.push_back(part);
    }
  }
  if (runs.size() == 1) return runs[0];
  Dims order = row_major(shape.size());
  for (const Tensor& run : runs) {
    if (std::ranges::is_sorted(order)) order = order_among({run}, run.shape);
  }
  const Tensor whole = allocate(dtype, shape, order);
  std::vector<Step> copies;
  std::int64_t start = 0;
  for (const Tensor& run : runs) {
    copies.push_back(copy(run, whole.sliced(axis, start, run.shape[axis])));
    start += run.shape[axis];
  }
  return add(whole, std::move(copies));
}

Tensor Builder::concatenate(const std::vector<Tensor>& parts, std::size_t axis, DType dtype) {
  Concatenation& latest = concatenations_[parts.at(0).buffer];
  std::vector<Tensor> pieces = parts;
  const auto [unmatched, rest] = std::ranges::mismatch(latest.parts, pieces, &Tensor::is_same_view);
  if (!latest.parts.empty() && unmatched == latest.parts.end() && latest.axis == axis &&
      latest.whole.dtype == dtype) {
    pieces.insert(pieces.erase(pieces.begin(), rest), latest.whole);
  }
  latest = {parts, axis, join(pieces, axis, dtype)};
  return latest.whole;
}

Dims Builder::order_among(const std::vector<Tensor>& tensors, const Dims& shape) const {
  // Taking an earlier step's layout keeps a network channels last from end to end.
  const auto leader = std::ranges::find_if(tensors, [&](const Tensor& tensor) {
    return place_of(tensor) == Place::arena && tensor.without_repeats().shape == shape;
  });
  Dims order = row_major(shape.size());
  if (leader == tensors.end()) return order;
  // An axis of one element has no stride to speak of, so it keeps its place.
  Dims long_axes = leader->order();
  std::erase_if(long_axes, [&](std::int64_t axis) { return shape[axis] == 1; });
  auto next = long_axes.begin();
  for (std::int64_t& axis : order) {
    if (shape[axis] != 1) axis = *next++;
  }
  return order;
}

}  // namespace tensorbus::provider
