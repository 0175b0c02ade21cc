#pragma once

#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "planner/flow.hpp"
#include "planner/formula.hpp"

namespace tensorbus::provider {

/// Adds buffers and steps to a plan. What depends only on constants becomes a constant instead.
///
/// Until `arrange_operands` has run, products take operands of any layout, type and place, and a
/// `MatMul` has any number of batch axes.
class Builder {
 public:
  /// `precision` is the type in which a float32 model's products and norms keep their results.
  explicit Builder(DType precision) : precision_(precision) {}

  Plan plan;  // with no steps: they are in `flow`
  Flow flow;

  DType storage_for(DType dtype) const { return dtype == DType::float32 ? precision_ : dtype; }
  const Buffer& buffer_of(const Tensor& tensor) const { return plan.buffers[tensor.buffer]; }
  Place place_of(const Tensor& tensor) const { return buffer_of(tensor).place; }
  bool is_constant(const Tensor& tensor) const { return place_of(tensor) == Place::constant; }

  /// The steps added from now on stand before this position, and carry this name.
  void work_at(Flow::Position before, std::string name);

  /// A dense tensor over a new buffer. An empty `order` is row-major, here and below.
  Tensor allocate(DType dtype, const Dims& shape, const Dims& order = {},
                  Place place = Place::arena, std::size_t position = 0);

  // Constants: constants.cpp.
  Tensor constant(std::shared_ptr<const Constant> values);
  Tensor integers(DType dtype, const Dims& shape, const Dims& values);
  Tensor reals(DType dtype, const Dims& shape, const std::vector<double>& values);
  Tensor filled(DType dtype, const Dims& shape, double value);
  /// The int32 coordinates along `axis`, as a tensor of `rank` with one element on other axes.
  Tensor coordinates(std::int64_t count, std::size_t axis, std::size_t rank);
  /// The elements of a constant, in row-major order.
  Dims read_integers(const Tensor& tensor) const;
  std::vector<double> read_reals(const Tensor& tensor) const;
  /// A literal if the tensor is a constant of one repeated element, and else the tensor.
  Formula literal_or(const Tensor& tensor) const;

  /// Steps that between them write a tensor fresh from `allocate`, which is returned. With
  /// `padded`, what they leave out is zero.
  Tensor add(Tensor whole, std::vector<Step> steps, bool padded = false);
  Tensor add(Step step);
  /// Adds a step as it is.
  void emit(Step step);
  static Step copy(const Tensor& from, const Tensor& to);

  /// The formula's value, in the shape that its tensors broadcast to. `declared` is its type in the
  /// model. Floats stay as wide as they were computed, unless they come from narrow tensors.
  Tensor compute(const Formula& formula, DType declared, const Dims& order = {});
  /// The same, kept in exactly this type.
  Tensor store(const Formula& formula, DType dtype, const Dims& order = {});
  /// Keeps the reduced `axes`, with one element each. The result has the formula's held type.
  Tensor reduce(Reduction reduction, const Formula& source, const Dims& axes);
  Tensor normalize(Norm norm, const Tensor& x, Dims axes, float epsilon, DType dtype);

  /// A dense copy.
  Tensor arrange(const Tensor& tensor, DType dtype, const Dims& order = {});
  /// The same with zeros before and after each axis.
  Tensor pad(const Tensor& tensor, DType dtype, const Dims& order, const Dims& before,
             const Dims& after);
  /// A view where the layout allows one, else a copy whose axes lie in `order` if that is possible.
  Tensor reshape(const Tensor& tensor, const Dims& shape, const Dims& order = {});
  /// The parts one after the other along `axis`.
  Tensor join(const std::vector<Tensor>& parts, std::size_t axis, DType dtype);
  /// The same while nodes are lowered. If the parts start with those of an earlier call, as in a
  /// dense block, it builds on that one's result, which can then be a slice of this one's.
  Tensor concatenate(const std::vector<Tensor>& parts, std::size_t axis, DType dtype);
  /// The order of the first tensor that a step made and that has `shape`, or else row-major.
  Dims order_among(const std::vector<Tensor>& tensors, const Dims& shape) const;

 private:
  /// Gives a tensor fresh from `allocate` its contents. Equal constants share a buffer.
  Tensor define(Tensor whole, std::shared_ptr<const Recipe> recipe);
  template <class T>
  Tensor table(DType dtype, const Dims& shape, const std::vector<T>& values);
  template <class T>
  std::vector<T> read(const Tensor& tensor) const;

  struct Concatenation {
    std::vector<Tensor> parts;
    std::size_t axis;
    Tensor whole;
  };

  DType precision_;
  Flow::Position cursor_ = flow.end();
  std::string name_;
  std::unordered_map<std::uint64_t, int> constants_;
  std::unordered_map<int, Concatenation> concatenations_;  // the latest, by its first part's buffer
};

}  // namespace tensorbus::provider
