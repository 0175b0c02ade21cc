#include <algorithm>
#include <map>

#include "planner/passes.hpp"
#include "planner/passes/rewriting.hpp"

namespace tensorbus::provider {
namespace {

bool can_have_siblings(const Builder& builder, const Step& step) {
  const auto* work = std::get_if<MatMul>(&step.work);
  return work != nullptr && work->batch == 1 && builder.is_constant(step.inputs[1]) &&
         !work->addends.residual && covers(builder, step.output) &&
         work->n * size_of(step.output.dtype) % vector_alignment == 0;
}

/// Each sibling becomes a copy of its columns of the wide product, which later passes drop.
void merge(Builder& builder, const std::vector<Position>& siblings) {
  Step wide = *siblings[0];
  const DType dtype = wide.output.dtype;
  auto& work = std::get<MatMul>(wide.work);
  std::vector<Tensor> weights;
  std::vector<Tensor> biases;
  for (const auto at : siblings) {
    const auto& own = std::get<MatMul>(at->work);
    const Tensor& factor = at->inputs[1];
    weights.push_back(own.alpha == 1
                          ? factor
                          : builder.store(factor * own.alpha, DType::float32, factor.order()));
    biases.push_back(own.addends.bias ? at->inputs[2].sliced(1, 0, 1)
                                      : builder.filled(DType::float32, {1, 1, own.n}, 0));
    work.addends.bias |= own.addends.bias;
  }
  builder.work_at(siblings[0], wide.name);
  wide.inputs = {wide.inputs[0], builder.join(weights, 1, dtype)};
  work.alpha = 1;
  work.n = wide.inputs[1].shape[1];
  wide.output = builder.allocate(dtype, {1, work.m, work.n});
  if (work.addends.bias)
    wide.inputs.push_back(builder.join(biases, 2, DType::float32).broadcast_to(wide.output.shape));
  builder.emit(wide);

  std::int64_t start = 0;
  for (const auto at : siblings) {
    Step copy = Builder::copy(wide.output.sliced(2, start, at->output.shape[2]), at->output);
    start += at->output.shape[2];
    copy.name = at->name;
    builder.flow.replace(at, std::move(copy));
  }
}

}  // namespace

void merge_sibling_products(Builder& builder) {
  std::map<std::pair<int, std::string>, std::vector<Position>> families;
  for (const auto at : builder.flow.positions()) {
    if (!can_have_siblings(builder, *at)) continue;
    const Tensor& shared = at->inputs[0];
    families[{shared.buffer, to_string(shared) + name_of(at->output.dtype)}].push_back(at);
  }
  for (const auto& [key, siblings] : families) {
    if (siblings.size() > 1) merge(builder, siblings);
  }
}

}  // namespace tensorbus::provider
