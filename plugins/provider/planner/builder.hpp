#pragma once

#include <memory>
#include <string>
#include <vector>

#include "planner/plan.hpp"

namespace tensorbus::provider {

/// Adds buffers and steps to a plan, and computes at once what depends only on constants.
class Builder {
 public:
  /// `precision` is the type in which float32 values are kept between steps.
  Builder(Plan& plan, DType precision) : plan_(plan), precision_(precision) {}

  Plan& plan() { return plan_; }
  DType storage_for(DType dtype) const { return dtype == DType::float32 ? precision_ : dtype; }
  Place place_of(const Tensor& tensor) const { return plan_.buffers[tensor.buffer].place; }
  bool is_constant(const Tensor& tensor) const { return place_of(tensor) == Place::constant; }

  /// A dense tensor over a new buffer.
  Tensor allocate(DType dtype, const Dims& shape, const Dims& order, Place place = Place::arena,
                  std::size_t position = 0);
  Tensor constant(std::shared_ptr<const Constant> values);
  Tensor scalar(float value);
  Tensor integers(DType dtype, const Dims& shape, const Dims& values);
  /// The elements of an integer tensor, in row-major order.
  Dims read_integers(const Tensor& tensor);
  /// A constant that holds the buffer of `tensor`.
  std::shared_ptr<const Constant> contents(const Tensor& tensor);

  /// The steps added from now on carry this name.
  void name_steps(std::string name) { name_ = std::move(name); }
  /// Returns the step's output.
  Tensor add(Step step);
  void copy(const Tensor& from, const Tensor& to) { add({Elementwise{}, {from}, to}); }
  /// One link over one or two inputs, which it broadcasts.
  Tensor elementwise(Link link, std::vector<Tensor> inputs, DType dtype);
  /// Constant floats joined along `axis`, into a float32 constant of `shape`.
  Tensor join_constants(const std::vector<Tensor>& parts, std::size_t axis, const Dims& shape);

  /// The tensor, or a copy, as a library takes it: dense and aligned, at an address that stays.
  Tensor arrange(const Tensor& tensor, DType dtype, const Dims& order);
  /// The same with zeros before and after each axis.
  Tensor pad(const Tensor& tensor, DType dtype, const Dims& order, const Dims& before,
             const Dims& after);
  /// A view where the layout allows one, else a copy.
  Tensor reshape(const Tensor& tensor, const Dims& shape);

 private:
  Tensor fold(Link link, const std::vector<Tensor>& inputs);

  Plan& plan_;
  DType precision_;
  std::string name_;
};

}  // namespace tensorbus::provider
