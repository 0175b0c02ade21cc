#include <stdexcept>
#include <utility>

#include "planner/operators.hpp"
#include "tensor/text.hpp"

namespace tensorbus::provider {
namespace {

Dims joined(Dims front, const Dims& back) {
  front.insert(front.end(), back.begin(), back.end());
  return front;
}

Tensor transposed(const Tensor& matrices) {
  Dims axes = row_major(matrices.rank());
  std::swap(axes[axes.size() - 1], axes[axes.size() - 2]);
  return matrices.permuted(axes);
}

/// Both have at least two dimensions.
Tensor multiply(Lowering& n, Tensor a, Tensor b, float alpha) {
  const std::int64_t rows = a.shape[a.rank() - 2];
  const std::int64_t inner = a.shape.back();
  const std::int64_t columns = b.shape.back();
  if (b.shape[b.rank() - 2] != inner) {
    detail::fail<std::invalid_argument>("matrices of ", to_string(a.shape), " and ",
                                        to_string(b.shape), " cannot be multiplied");
  }
  const Dims b_batch(b.shape.begin(), b.shape.end() - 2);
  const Dims batch = broadcast({a.shape.begin(), a.shape.end() - 2}, b_batch);
  const Dims shape = joined(batch, {rows, columns});
  if (inner == 0) return n.builder.scalar(0).broadcast_to(shape);

  MatMul product{count_of(batch), rows, columns, inner, alpha};
  if (count_of(b_batch) == 1) {
    product.m *= std::exchange(product.batch, 1);
  } else {
    a = a.broadcast_to(joined(batch, {rows, inner}));
    b = b.broadcast_to(joined(batch, {inner, columns}));
  }
  return n.builder.add({product,
                        {n.builder.arrange(a, n.dtype, row_major(a.rank())),
                         n.builder.arrange(transposed(b), n.dtype, row_major(b.rank()))},
                        n.builder.allocate(n.dtype, shape, row_major(shape.size()))});
}

Tensor matmul(Lowering& n) {
  const Tensor& a = n.inputs[0];
  const Tensor& b = n.inputs[1];
  if (a.rank() == 0 || b.rank() == 0) throw std::invalid_argument("a scalar is no matrix");
  const Tensor product = multiply(n, a.rank() == 1 ? n.builder.reshape(a, {1, a.shape[0]}) : a,
                                  b.rank() == 1 ? n.builder.reshape(b, {b.shape[0], 1}) : b, 1);
  Dims shape = product.shape;
  if (a.rank() == 1) shape.erase(shape.end() - 2);
  if (b.rank() == 1) shape.pop_back();
  return n.builder.reshape(product, shape);
}

Tensor gemm(Lowering& n) {
  const auto matrix = [&](std::size_t i, const char* transpose) {
    if (n.inputs[i].rank() != 2) {
      detail::fail<std::invalid_argument>("expected a matrix, got ", to_string(n.inputs[i].shape));
    }
    return n.node.integer(transpose, 0) != 0 ? transposed(n.inputs[i]) : n.inputs[i];
  };
  Tensor product =
      multiply(n, matrix(0, "transA"), matrix(1, "transB"), n.node.attribute("alpha", 1.0F));
  const float beta = n.node.attribute("beta", 1.0F);
  if (!n.node.has_input(2) || beta == 0) return product;
  const Tensor addend =
      beta == 1 ? n.inputs[2] : n.apply({Op::multiply}, {n.inputs[2], n.builder.scalar(beta)});
  return n.apply({Op::add}, {product, addend.broadcast_to(product.shape)});
}

}  // namespace

std::vector<Operator> matrix_operators() {
  return {
      {"Gemm", 7, Takes::floats, {"alpha", "beta", "transA", "transB"}, gemm},
      {"MatMul", 1, Takes::floats, {}, matmul},
  };
}

}  // namespace tensorbus::provider
