// These lower to plain products and a softmax, which a pass then fuses like any other attention.
#include <cmath>

#include "planner/operators.hpp"

namespace tensorbus::provider {
namespace {

/// [batch, heads, tokens, width], from that or from [batch, tokens, heads * width].
Tensor by_head(Builder& builder, const Tensor& x, std::int64_t heads) {
  require_rank(x, 3, 4);
  if (x.rank() == 4) return x;
  if (heads < 1) refuse("an input of 3 dimensions needs a number of heads");
  return builder.reshape(x, {x.shape[0], x.shape[1], heads, x.shape[2] / heads})
      .permuted({0, 2, 1, 3});
}

Tensor like_first_input(Lowering& n, const Tensor& y) {
  if (n.inputs[0].rank() == 4) return y;
  return n.builder.reshape(y.permuted({0, 2, 1, 3}),
                           {y.shape[0], y.shape[2], y.shape[1] * y.shape[3]});
}

/// Each head of keys or values serves several neighbouring ones of queries.
Tensor for_each_head(Builder& builder, const Tensor& x, std::int64_t heads) {
  if (x.shape[1] == 0 || heads % x.shape[1] != 0) refuse(heads, " heads cannot share ", x.shape[1]);
  return builder.reshape(x.split(1, 1).held(2, heads / x.shape[1]),
                         {x.shape[0], heads, x.shape[2], x.shape[3]});
}

/// What is added to the scores of `queries` for `keys`, of which `cached` come from the past.
std::optional<Tensor> mask_of(Lowering& n, std::int64_t queries, std::int64_t keys,
                              std::int64_t cached) {
  Builder& builder = n.builder;
  const Formula key = builder.coordinates(keys, 0, 1);
  Formula position = builder.coordinates(queries, 0, 2) + static_cast<double>(cached);
  std::optional<Formula> mask;
  const auto allow = [&](const Formula& allowed) {
    mask = where(allowed, mask.value_or(0.0), -HUGE_VAL);
  };
  if (n.node.has_input(3)) {
    const Tensor& given = n.inputs[3];
    require_rank(given, 1, 4);
    Dims missing(given.rank());
    missing.back() = std::max<std::int64_t>(keys - given.shape.back(), 0);
    const Tensor padded = builder.pad(given, given.dtype, {}, Dims(given.rank()), missing);
    mask = given.dtype == DType::boolean ? where(padded, 0, -HUGE_VAL)
                                         : Formula(padded).cast(DType::float32);
    if (missing.back() > 0) allow(less(key, static_cast<double>(given.shape.back())));
  }
  if (n.node.has_input(6)) {
    const Tensor lengths = along(builder, n.inputs[6], 0, 4);
    position = position + lengths - static_cast<double>(queries);
    allow(less(key, lengths));
  }
  const auto within = [&](const Formula& distance, std::int64_t most) {
    if (most >= 0) allow(apply(Op::less_or_equal, distance, Formula::integer(most, DType::int64)));
  };
  within(position - key, n.node.integer("left_window_size", -1));
  within(key - position, n.node.flag("is_causal") ? 0 : n.node.integer("right_window_size", -1));
  if (!mask) return std::nullopt;
  return mask->op() == Op::input ? mask->tensor() : builder.store(*mask, DType::float32);
}

Tensor with_past(Lowering& n, std::size_t input) {
  Tensor x = by_head(n.builder, n.inputs[input], n.node.integer("kv_num_heads", 0));
  if (!n.node.has_input(input + 3)) return x;
  const Tensor& past = n.inputs[input + 3];
  if (past.rank() != 4 || past.sliced(2, 0, 0).shape != x.sliced(2, 0, 0).shape)
    refuse("a past of ", to_string(past.shape), " does not fit ", to_string(x.shape));
  return n.builder.join({past, x}, 2, past.dtype == x.dtype ? x.dtype : DType::float32);
}

Tensor attention(Lowering& n) {
  Builder& builder = n.builder;
  const Tensor q = by_head(builder, n.inputs[0], n.node.integer("q_num_heads", 0));
  const Tensor k = with_past(n, 1);
  const Tensor v = with_past(n, 2);
  const float scale = n.node.attribute("scale", 1 / std::sqrt(static_cast<float>(q.shape[3])));
  std::vector<Tensor> stages{multiply_matrices(
      builder, q, for_each_head(builder, k, q.shape[1]).transposed(), n.storage(), scale)};
  const float cap = n.node.attribute("softcap", 0.0F);
  stages.push_back(cap > 0 ? n.compute(apply(Op::tanh, stages[0] / cap) * cap) : stages[0]);
  const std::optional<Tensor> mask =
      mask_of(n, q.shape[2], k.shape[2], n.node.has_input(4) ? n.inputs[4].shape[2] : 0);
  stages.push_back(mask ? n.compute(stages[1] + mask->broadcast_to(stages[1].shape)) : stages[1]);
  const Tensor odds = builder.normalize(Norm::softmax, stages[2], {3}, 0, n.storage());
  stages.push_back(mask ? n.compute(where(is_nan(odds), 0, odds)) : odds);

  const std::size_t shown = n.node.integer("qk_matmul_output_mode", 0);
  if (shown >= stages.size()) refuse("its qk_matmul_output_mode is unknown");
  n.more = {k, v, stages[shown]};
  return like_first_input(
      n, multiply_matrices(builder, stages[3], for_each_head(builder, v, q.shape[1]), n.storage()));
}

/// Each rotated element is x * cos + its partner * sin, with a sign.
Tensor rotary_embedding(Lowering& n) {
  Builder& builder = n.builder;
  const Tensor x = by_head(builder, n.inputs[0], n.node.integer("num_heads", 0));
  std::int64_t rotated = n.node.integer("rotary_embedding_dim", 0);
  if (rotated == 0) rotated = x.shape[3];
  if (rotated < 2 || rotated % 2 != 0 || rotated > x.shape[3])
    refuse(rotated, " of ", x.shape[3], " elements cannot be rotated");
  const bool interleaved = n.node.flag("interleaved");
  const std::size_t pair_axis = interleaved ? 4 : 3;
  const Dims place = interleaved ? Dims{rotated / 2, 1} : Dims{1, rotated / 2};
  const auto table = [&](const Tensor& cache) -> Formula {
    if (!n.node.has_input(3)) {
      require_rank(cache, 3, 3);
      return builder.reshape(cache, joined({cache.shape[0], 1, cache.shape[1]}, place));
    }
    require_rank(cache, 2, 2);
    const Tensor& ids = n.inputs[3];
    require_rank(ids, 2, 2);
    if (cache.count() == 0) refuse("its cache is empty");
    const Formula id = builder.reshape(ids, {ids.shape[0], 1, ids.shape[1], 1, 1});
    const Formula known = both(less(-1, id), less(id, static_cast<double>(cache.shape[0])));
    return where(known,
                 Formula::fetch(builder.reshape(cache.sliced(0, 0, 1), place),
                                where(known, id, 0) * static_cast<double>(cache.strides[0])),
                 NAN);
  };
  const Tensor part = x.sliced(3, 0, rotated);
  const Tensor pairs = part.split(3, interleaved ? 2 : rotated / 2);
  const Tensor signs = along(builder, builder.reals(DType::float32, {2}, {-1, 1}), pair_axis, 5);
  const Tensor turned =
      n.compute(pairs * table(n.inputs[1]) + pairs.flipped(pair_axis) * table(n.inputs[2]) * signs);
  return like_first_input(n, builder.join({builder.reshape(turned, part.shape),
                                           x.sliced(3, rotated, x.shape[3] - rotated)},
                                          3, turned.dtype));
}

}  // namespace

std::vector<Operator> attention_operators() {
  return {
      {"Attention",
       23,
       Takes::floats,
       {"is_causal", "kv_num_heads", "left_window_size", "q_num_heads", "qk_matmul_output_mode",
        "right_window_size", "scale", "softcap", "softmax_precision"},
       attention,
       {.outputs = 4}},
      {"RotaryEmbedding",
       23,
       Takes::floats,
       {"interleaved", "num_heads", "rotary_embedding_dim"},
       rotary_embedding},
  };
}

}  // namespace tensorbus::provider
