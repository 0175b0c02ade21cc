#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "planner/expression.hpp"
#include "planner/tensor.hpp"

namespace tensorbus::provider {

/// An expression over tensors, as it is written and taken apart: `x * Formula(Op::sigmoid, {x})`.
/// Operands are converted to the widest type among them, and a plain number takes on that type.
class Formula {
 public:
  Formula(Tensor tensor);
  Formula(double number);
  Formula(Op op, std::vector<Formula> operands);

  static Formula integer(std::int64_t value, DType type = DType::int32);
  static Formula real(double value, DType type = DType::float32);
  static Formula result(DType type);
  /// The element that lies `distance` elements beyond the one that `view` names.
  static Formula fetch(Tensor view, const Formula& distance);
  /// With `inputs` and `result` in place of the expression's own. If it is empty, `result`.
  static Formula of(const Expression& expression, std::span<const Formula> inputs,
                    const Formula& result = 0.0);

  Op op() const;
  DType type() const;
  const Formula& operand(std::size_t i) const;
  /// Of an `input` or a `fetch`.
  const Tensor& tensor() const;
  /// Of a float literal.
  std::optional<double> number() const;
  bool is(const Formula& other) const { return node_ == other.node_; }

  Formula cast(DType dtype) const;
  /// The value as read back from a tensor of `dtype`, except that floats are not rounded to fit it.
  Formula kept_in(DType dtype) const { return cast(is_float(dtype) ? held_as(dtype) : dtype); }
  /// Without the casts that only round it to a narrow float.
  const Formula& unrounded() const;

  /// Appends its tensors to `inputs`, each once. It uses none that were there before.
  Expression flatten(std::vector<Tensor>& inputs) const;

 private:
  struct Node;
  class Flattener;
  explicit Formula(Node node);

  std::shared_ptr<const Node> node_;
};

inline Formula operator+(const Formula& a, const Formula& b) { return {Op::add, {a, b}}; }
inline Formula operator-(const Formula& a, const Formula& b) { return {Op::subtract, {a, b}}; }
inline Formula operator*(const Formula& a, const Formula& b) { return {Op::multiply, {a, b}}; }
/// Integers are divided toward zero.
inline Formula operator/(const Formula& a, const Formula& b) {
  const bool whole = !is_float(a.type()) && (b.number() || !is_float(b.type()));
  return {whole ? Op::quotient : Op::divide, {a, b}};
}
inline Formula apply(Op op, const Formula& a) { return {op, {a}}; }
inline Formula apply(Op op, const Formula& a, const Formula& b) { return {op, {a, b}}; }
inline Formula less(const Formula& a, const Formula& b) { return {Op::less, {a, b}}; }
inline Formula equal(const Formula& a, const Formula& b) { return {Op::equal, {a, b}}; }
inline Formula both(const Formula& a, const Formula& b) { return {Op::both, {a, b}}; }
inline Formula as_real(const Formula& a) { return is_float(a.type()) ? a : a.cast(DType::float64); }
inline Formula is_nan(const Formula& a) { return {Op::not_equal, {a, a}}; }
inline Formula where(const Formula& condition, const Formula& a, const Formula& b) {
  return {Op::select, {condition, a, b}};
}
inline Formula clamp(const Formula& x, const Formula& low, const Formula& high) {
  return apply(Op::min, apply(Op::max, x, low), high);
}

}  // namespace tensorbus::provider
