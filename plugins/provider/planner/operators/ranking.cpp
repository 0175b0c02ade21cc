// TopK, from reductions and look-ups alone.
#include <algorithm>
#include <cmath>
#include <cstring>

#include "planner/operators.hpp"

namespace tensorbus::provider {
namespace {

/// A GPU compares this many pairs in about the time that a launch takes.
constexpr std::int64_t few_pairs = 1 << 22;
/// The most elements of a row that are all compared with each other: their pairs number 2^30.
constexpr std::int64_t most_rivals = 32768;
/// Up to this many times k, dropping groups first would save nothing.
constexpr std::int64_t fewest_per_winner = 4;

/// Finds the best `k` of each row. Its tensors are [rows, elements, 1], or have a third extent in
/// the middle of a step. Of equal elements the earlier wins.
class Ranking {
 public:
  Ranking(Builder& builder, std::int64_t k, bool largest)
      : builder_(builder), k_(k), largest_(largest) {}

  /// Their int32 positions, the best first.
  Tensor best_of(const Tensor& x) const {
    const std::int64_t size = x.shape[1];
    const std::int64_t group = group_size(x);
    if (group == 1) return best_by_pairs(x, builder_.coordinates(size, 1, 3), size);

    // The best k all lie in the k groups of neighbours that have the best peaks.
    const auto members_of = [&](const Tensor& groups) {
      return groups * static_cast<double>(group) + builder_.coordinates(group, 2, 3);
    };
    const auto element = [&](std::int64_t count, const Formula& position) {
      return element_of(x, count, apply(Op::min, position, static_cast<double>(size - 1)));
    };
    const std::int64_t groups = (size + group - 1) / group;
    const Formula member = element(groups, members_of(builder_.coordinates(groups, 1, 3)));
    const Tensor peaks =
        builder_.reduce(largest_ ? Reduction::max : Reduction::min, key_of(member), {2});
    const Formula positions = members_of(best_of(peaks));
    const auto in_rows = [&](const Formula& formula, DType dtype) {
      return builder_.reshape(builder_.store(formula, dtype, row_major(3)),
                              {x.shape[0], k_ * group, 1});
    };
    return best_by_pairs(in_rows(element(k_, positions), x.dtype), in_rows(positions, DType::int32),
                         size);
  }

  static Formula element_of(const Tensor& x, std::int64_t count, const Formula& position) {
    return Formula::fetch(x.held(1, count), position * static_cast<double>(x.strides[1]));
  }

 private:
  /// NaN counts as the largest.
  static Formula key_of(const Formula& value) {
    return is_float(value.type()) ? where(is_nan(value), HUGE_VAL, value) : value;
  }

  /// As many groups as candidates, unless those would be too many to compare.
  std::int64_t group_size(const Tensor& x) const {
    const auto root = [](std::int64_t n) { return static_cast<std::int64_t>(std::sqrt(n)); };
    const std::int64_t affordable = root(few_pairs / x.shape[0]);
    if (x.shape[1] <= std::max(affordable, fewest_per_winner * k_)) return 1;
    return std::min(root(x.shape[1] / k_), std::max(affordable / k_, fewest_per_winner));
  }

  /// An element's place is the number of those that beat it. A position from `size` on only fills
  /// the last group, and loses to all before it.
  Tensor best_by_pairs(const Tensor& x, const Tensor& positions, std::int64_t size) const {
    const Formula own = key_of(x);
    const Formula other = key_of(x.transposed());
    const Tensor others = positions.transposed();
    const Formula fills = less(static_cast<double>(size - 1), apply(Op::max, positions, others));
    const Formula beats =
        where(apply(Op::either, equal(own, other), fills), less(others, positions),
              largest_ ? less(own, other) : less(other, own));
    const Tensor places = builder_.reduce(Reduction::sum, beats.cast(DType::int32), {2});
    const Formula is_placed = equal(places.transposed(), builder_.coordinates(k_, 1, 3));
    return builder_.reduce(Reduction::max, where(is_placed, others, 0), {2});
  }

  Builder& builder_;
  std::int64_t k_;
  bool largest_;
};

Tensor top_k(Lowering& n) {
  Builder& builder = n.builder;
  const std::size_t axis = n.axis(-1);
  const std::size_t last = n.inputs[0].rank() - 1;
  Dims swap = row_major(last + 1);
  std::swap(swap[axis], swap[last]);
  const Tensor lines = n.inputs[0].permuted(swap);
  const std::int64_t size = lines.shape[last];
  const std::int64_t k = n.integer("k", 1, 0);
  if (k < 0 || k > size) refuse("there are no top ", k, " among ", size);
  const std::int64_t rows = count_of(part_of(lines.shape, 0, last));
  const auto as_result = [&](const Tensor& flat) {
    return builder.reshape(flat, joined(part_of(lines.shape, 0, last), {k})).permuted(swap);
  };
  if (rows * k == 0) {
    n.more = {as_result(builder.filled(DType::int32, {0}, 0))};
    return as_result(builder.filled(lines.dtype, {0}, 0));
  }

  // The pairs of one step must be countable in 31 bits.
  const std::int64_t rivals = std::min(size, fewest_per_winner * k);
  const std::int64_t at_once = std::max<std::int64_t>(max_elements / 2 / (rivals * rivals), 1);
  const Tensor x = builder.reshape(lines, {rows, size, 1});
  const Ranking ranking(builder, k, n.node.flag("largest", true));
  std::vector<Tensor> parts;
  for (std::int64_t row = 0; row < rows; row += at_once)
    parts.push_back(ranking.best_of(x.sliced(0, row, std::min(at_once, rows - row))));
  const Tensor indices = builder.join(parts, 0, DType::int32);
  n.more = {as_result(indices)};
  return as_result(builder.store(Ranking::element_of(x, k, indices), x.dtype));
}

std::string check_top_k(const Graph& graph, const Node& node) {
  std::int64_t k = node.integer("k", max_elements);
  const Constant* given = node.has_input(1) ? graph.values[node.inputs[1]].constant.get() : nullptr;
  if (given != nullptr && given->bytes.size() == sizeof k)
    std::memcpy(&k, given->bytes.data(), sizeof k);
  if (k <= most_rivals / fewest_per_winner) return {};
  const Dims shape = graph.values[node.inputs[0]].shape.value_or(Dims{});
  const std::int64_t axis = node.integer("axis", -1);
  const bool has_axis = axis >= -std::ssize(shape) && axis < std::ssize(shape);
  const std::int64_t size = has_axis ? shape[resolve_axis(axis, shape.size())] : -1;
  if (size >= 0 && size <= most_rivals) return {};
  return detail::concat("it needs a constant K of at most ", most_rivals / fewest_per_winner,
                        ", or a fixed axis of at most ", most_rivals);
}

}  // namespace

std::vector<Operator> ranking_operators() {
  return {
      {"TopK",
       1,
       Takes::anything,
       {"axis", "k", "largest", "sorted"},
       top_k,
       {.known = {1},
        .outputs = 2,
        .check = check_top_k,
        .limits = "a constant `K` of at most 8,192, or a fixed axis of at most 32,768"}},
  };
}

}  // namespace tensorbus::provider
