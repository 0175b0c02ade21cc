#include <algorithm>
#include <cctype>

#include "planner/operators.hpp"

namespace tensorbus::provider {
namespace {

/// With one matrix on the right, all rows on the left make one product. They are taken in the order
/// of their memory, so that a transposed input needs no copy.
Tensor multiply_rows(Builder& builder, const Tensor& a, const Tensor& b, DType dtype, float alpha) {
  Dims order = builder.order_among({a}, a.shape);
  const auto last = static_cast<std::int64_t>(a.rank() - 1);
  std::erase(order, last);
  order.push_back(last);
  const std::int64_t k = a.shape.back();
  const MatMul work{1, a.count() / k, b.shape.back(), k, alpha};
  Tensor y = builder.add({work,
                          {builder.reshape(a.permuted(order), {1, work.m, k}),
                           builder.reshape(b.transposed(), {1, work.n, k})},
                          builder.allocate(dtype, {1, work.m, work.n})});
  y.shape = joined(part_of(a.shape, 0, last), {work.n});
  y.strides = dense_strides(y.shape, order);
  return y;
}

Tensor matmul(Lowering& n) {
  const Tensor& a = n.inputs[0];
  const Tensor& b = n.inputs[1];
  if (a.rank() == 0 || b.rank() == 0) refuse("a scalar is no matrix");
  const Tensor product =
      multiply_matrices(n.builder, a.rank() == 1 ? n.builder.reshape(a, {1, a.shape[0]}) : a,
                        b.rank() == 1 ? n.builder.reshape(b, {b.shape[0], 1}) : b, n.storage());
  Dims shape = product.shape;
  if (a.rank() == 1) shape.erase(shape.end() - 2);
  if (b.rank() == 1) shape.pop_back();
  return n.builder.reshape(product, shape);
}

Tensor gemm(Lowering& n) {
  const auto matrix = [&](std::size_t i, const char* transpose) {
    if (n.inputs[i].rank() != 2) refuse("expected a matrix, got ", to_string(n.inputs[i].shape));
    return n.node.flag(transpose) ? n.inputs[i].transposed() : n.inputs[i];
  };
  Tensor product = multiply_matrices(n.builder, matrix(0, "transA"), matrix(1, "transB"),
                                     n.storage(), n.node.attribute("alpha", 1.0F));
  const float beta = n.node.attribute("beta", 1.0F);
  if (!n.node.has_input(2) || beta == 0) return product;
  const Tensor addend = n.inputs[2].broadcast_to(product.shape);
  return n.compute(product + (beta == 1 ? addend : n.compute(addend * beta)));
}

/// A label for each axis of each input, and of the output. Those of an ellipsis are digits that
/// count from its end.
struct Equation {
  std::vector<std::string> inputs;
  std::string output;
};

Equation parse(std::string text, const std::vector<std::size_t>& ranks) {
  std::erase(text, ' ');
  const std::size_t arrow = text.find("->");
  std::string widest;
  const auto spell_out = [&](std::string labels, std::optional<std::size_t> rank) {
    const std::size_t dots = labels.find("...");
    if (dots == std::string::npos || (rank && *rank + 3 < labels.size())) return labels;
    std::string digits =
        rank ? std::string("76543210").substr(max_rank + labels.size() - 3 - *rank) : widest;
    if (digits.size() > widest.size()) widest = digits;
    return labels.replace(dots, 3, digits);
  };
  Equation equation;
  const std::string left = text.substr(0, arrow) + ',';
  std::string all;
  for (std::size_t start = 0; start < left.size(); start = left.find(',', start) + 1) {
    const std::size_t i = equation.inputs.size();
    if (i == ranks.size()) refuse("its equation has too many inputs");
    all += equation.inputs.emplace_back(
        spell_out(left.substr(start, left.find(',', start) - start), ranks[i]));
    if (equation.inputs[i].size() != ranks[i]) refuse("its equation does not fit input ", i);
  }
  if (equation.inputs.size() < ranks.size()) refuse("its equation has too few inputs");
  if (arrow != std::string::npos) {
    equation.output = spell_out(text.substr(arrow + 2), std::nullopt);
  } else {
    std::ranges::copy_if(all, std::back_inserter(equation.output), [&](unsigned char label) {
      return std::isalpha(label) != 0 && std::ranges::count(all, label) == 1;
    });
    std::ranges::sort(equation.output);
    equation.output.insert(0, widest);
  }
  return equation;
}

/// The output's labels, and then those that are summed over.
std::string labels_of(const Equation& equation) {
  std::string labels = equation.output;
  for (const std::string& input : equation.inputs) {
    for (const char label : input) {
      if (labels.find(label) == std::string::npos) labels += label;
    }
  }
  return labels;
}

/// Of two views over the same labels, each of which has one element along those that it lacks.
std::optional<Tensor> contract(Lowering& n, const Tensor& a, const Tensor& b, std::size_t kept) {
  Dims batch, rows, columns, inner;
  for (const std::size_t axis : row_major(a.rank())) {
    const bool shared = a.shape[axis] == b.shape[axis];
    if (axis >= kept && !shared) return std::nullopt;
    Dims& group = axis >= kept ? inner : (shared ? batch : (b.shape[axis] == 1 ? rows : columns));
    group.push_back(static_cast<std::int64_t>(axis));
  }
  const auto extents = [](const Tensor& x, Dims axes) {
    for (std::int64_t& axis : axes) axis = x.shape[axis];
    return axes;
  };
  const auto matrices = [&](const Tensor& x, const Dims& first, const Dims& second,
                            const Dims& lacking) {
    return n.builder.reshape(
        x.permuted(joined(joined(batch, first), joined(second, lacking))),
        joined(extents(x, batch), {count_of(extents(x, first)), count_of(extents(x, second))}));
  };
  if (count_of(extents(a, inner)) <= 1 || batch.size() + 2 > max_rank) return std::nullopt;
  const Tensor product = multiply_matrices(n.builder, matrices(a, rows, inner, columns),
                                           matrices(b, inner, columns, rows), n.storage());
  const Dims order = joined(joined(batch, rows), columns);
  Dims back(kept);
  for (std::size_t i = 0; i < kept; ++i) back[order[i]] = static_cast<std::int64_t>(i);
  return n.builder.reshape(product, joined(extents(a, joined(batch, rows)), extents(b, columns)))
      .permuted(back);
}

Tensor einsum(Lowering& n) {
  std::vector<std::size_t> ranks;
  ranks.reserve(n.inputs.size());
  for (const Tensor& input : n.inputs) ranks.push_back(input.rank());
  const Equation equation = parse(n.node.text("equation", ""), ranks);
  const std::string labels = labels_of(equation);
  std::vector<Tensor> views;
  Dims shape;
  for (std::size_t i = 0; i < n.inputs.size(); ++i) {
    const Tensor& x = n.inputs[i];
    Tensor& view = views.emplace_back(
        Tensor{x.buffer, x.dtype, Dims(labels.size(), 1), Dims(labels.size()), x.offset});
    for (std::size_t axis = 0; axis < x.rank(); ++axis) {
      const char label = equation.inputs[i][axis];
      if (x.shape[equation.inputs[i].find(label)] != x.shape[axis])
        refuse(to_string(x.shape), " has no diagonal");
      view.shape[labels.find(label)] = x.shape[axis];
      view.strides[labels.find(label)] += x.strides[axis];
    }
    shape = broadcast(shape, view.shape);
  }
  const std::size_t kept = equation.output.size();
  if (views.size() == 2 && held_as(n.declared) == DType::float32) {
    if (std::optional<Tensor> product = contract(n, views[0], views[1], kept)) return *product;
  }
  const Formula terms = views.size() == 2 ? views[0] * views[1] : views[0];
  return n.builder.reshape(n.builder.reduce(Reduction::sum, terms, axes_from(kept, labels.size())),
                           part_of(shape, 0, kept));
}

std::string check_einsum(const Graph& graph, const Node& node) {
  if (node.inputs.size() > 2) return "it has more than two inputs";
  std::string letters = node.text("equation", "");
  std::size_t elided = 0;
  for (std::size_t i = 0; i < node.inputs.size() && letters.find("...") != std::string::npos; ++i) {
    const std::optional<Dims>& shape = graph.values[node.inputs[i]].shape;
    elided = std::max<std::size_t>(elided,
                                   shape ? std::max<std::size_t>(shape->size(), 1) - 1 : max_rank);
  }
  std::erase_if(letters, [](unsigned char c) { return std::isalpha(c) == 0; });
  std::ranges::sort(letters);
  const std::size_t count = std::unique(letters.begin(), letters.end()) - letters.begin();
  return count + elided <= max_rank ? "" : "its equation has too many axes";
}

}  // namespace

Tensor multiply_matrices(Builder& builder, Tensor a, Tensor b, DType dtype, float alpha) {
  const std::int64_t rows = a.shape[a.rank() - 2];
  const std::int64_t inner = a.shape.back();
  const std::int64_t columns = b.shape.back();
  if (b.shape[b.rank() - 2] != inner)
    refuse("matrices of ", to_string(a.shape), " and ", to_string(b.shape),
           " cannot be multiplied");
  const Dims b_batch = part_of(b.shape, 0, b.rank() - 2);
  const Dims batch = broadcast(part_of(a.shape, 0, a.rank() - 2), b_batch);
  const Dims shape = joined(batch, {rows, columns});
  if (inner == 0 || count_of(shape) == 0) return builder.filled(dtype, shape, 0);
  a = a.broadcast_to(joined(batch, {rows, inner}));
  if (count_of(b_batch) == 1) return multiply_rows(builder, a, b, dtype, alpha);
  return builder.add({MatMul{count_of(batch), rows, columns, inner, alpha},
                      {a, b.broadcast_to(joined(batch, {inner, columns})).transposed()},
                      builder.allocate(dtype, shape)});
}

std::vector<Operator> matrix_operators() {
  return {
      {"Einsum",
       12,
       Takes::anything,
       {"equation"},
       einsum,
       {.check = check_einsum, .limits = "one or two inputs, with 8 axes between them"}},
      {"Gemm", 7, Takes::floats, {"alpha", "beta", "transA", "transB"}, gemm},
      {"MatMul", 1, Takes::floats, {}, matmul},
  };
}

}  // namespace tensorbus::provider
