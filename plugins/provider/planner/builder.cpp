#include "planner/builder.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <stdexcept>

#include "planner/host_math.hpp"
#include "tensor/text.hpp"

namespace tensorbus::provider {
namespace {

using detail::concat;

std::shared_ptr<Constant> blank_constant(const std::string& recipe, DType dtype,
                                         const Dims& shape) {
  return std::make_shared<Constant>(
      Constant{std::hash<std::string>{}(recipe), dtype, shape,
               std::vector<std::byte>(count_of(shape) * size_of(dtype))});
}

Dims without_ones(Dims shape) {
  std::erase(shape, 1);
  return shape;
}

}  // namespace

Tensor Builder::allocate(DType dtype, const Dims& shape, const Dims& order, Place place,
                         std::size_t position) {
  plan_.buffers.push_back({place, count_of(shape) * size_of(dtype), position});
  return {static_cast<int>(plan_.buffers.size() - 1), dtype, shape, dense_strides(shape, order)};
}

Tensor Builder::constant(std::shared_ptr<const Constant> values) {
  Tensor tensor =
      allocate(values->dtype, values->shape, row_major(values->shape.size()), Place::constant);
  plan_.buffers.back().packing = {std::move(values), tensor, tensor};
  return tensor;
}

Tensor Builder::scalar(float value) {
  auto values =
      blank_constant(concat("scalar", std::bit_cast<std::uint32_t>(value)), DType::float32, {});
  store_float(values->bytes.data(), DType::float32, 0, value);
  return constant(std::move(values));
}

Tensor Builder::integers(DType dtype, const Dims& shape, const Dims& values) {
  static_assert(std::endian::native == std::endian::little, "an int32 is an int64's first bytes");
  auto made = blank_constant(name_of(dtype) + to_string(values), dtype, shape);
  for (std::size_t i = 0; i < values.size(); ++i) {
    std::memcpy(&made->bytes.at(i * size_of(dtype)), &values[i], size_of(dtype));
  }
  return constant(std::move(made));
}

Dims Builder::read_integers(const Tensor& tensor) {
  const auto source = contents(tensor);
  Dims values;
  for_each_element(std::array{tensor}, [&](const Dims& indices) {
    std::int64_t value = 0;
    const std::size_t size = size_of(tensor.dtype);
    std::memcpy(&value, &source->bytes[indices[0] * size], size);
    values.push_back(tensor.dtype == DType::int32 ? static_cast<std::int32_t>(value) : value);
  });
  return values;
}

std::shared_ptr<const Constant> Builder::contents(const Tensor& tensor) {
  const Buffer& buffer = plan_.buffers[tensor.buffer];
  if (buffer.place != Place::constant) throw std::logic_error("a value is not known when planning");
  const Packing& packing = buffer.packing;
  if (packing.from.is_same_view(packing.to)) return packing.source;
  const Dims flat{static_cast<std::int64_t>(buffer.bytes / size_of(tensor.dtype))};
  return std::make_shared<Constant>(
      Constant{buffer.packed_id(), tensor.dtype, flat, buffer.pack()});
}

Tensor Builder::add(Step step) {
  step.name = name_;
  if (step.output.count() > 0) plan_.steps.push_back(step);
  return step.output;
}

Tensor Builder::fold(Link link, const std::vector<Tensor>& inputs) {
  std::string recipe = concat(static_cast<int>(link.op), ' ', link.swapped, ' ',
                              std::bit_cast<std::uint32_t>(link.alpha), ' ',
                              std::bit_cast<std::uint32_t>(link.beta));
  std::vector<std::shared_ptr<const Constant>> sources;
  std::vector<const std::byte*> bases;
  for (const Tensor& input : inputs) {
    bases.push_back(sources.emplace_back(contents(input))->bytes.data());
    recipe += concat(' ', sources.back()->id, to_string(input));
  }
  const auto values = blank_constant(recipe, DType::float32, inputs[0].shape);
  Tensor result = constant(values);
  evaluate_chain({&link, 1}, inputs, bases, result, values->bytes.data());
  return result;
}

Tensor Builder::elementwise(Link link, std::vector<Tensor> inputs, DType dtype) {
  const Dims shape = broadcast(inputs.front().shape, inputs.back().shape);
  // Taking an earlier step's layout keeps a network channels last from end to end.
  const auto leader = std::ranges::find_if(inputs, [&](const Tensor& input) {
    return input.shape == shape && place_of(input) == Place::arena;
  });
  const Dims order = leader == inputs.end() ? row_major(shape.size()) : leader->order();
  for (Tensor& input : inputs) input = input.broadcast_to(shape);
  if (std::ranges::all_of(inputs, [&](const Tensor& input) { return is_constant(input); })) {
    return fold(link, inputs);
  }
  return add({Elementwise{{link}}, inputs, allocate(dtype, shape, order)});
}

Tensor Builder::join_constants(const std::vector<Tensor>& parts, std::size_t axis,
                               const Dims& shape) {
  std::string recipe = concat("join", axis);
  std::vector<std::shared_ptr<const Constant>> sources;
  for (const Tensor& part : parts) {
    recipe += concat(' ', sources.emplace_back(contents(part))->id, to_string(part));
  }
  const auto values = blank_constant(recipe, DType::float32, shape);
  Tensor whole = constant(values);
  std::int64_t start = 0;
  for (std::size_t i = 0; i < parts.size(); ++i) {
    const std::int64_t extent = parts[i].shape[axis];
    evaluate_chain({}, {parts[i]}, std::array{sources[i]->bytes.data()},
                   whole.sliced(axis, start, extent), values->bytes.data());
    start += extent;
  }
  return whole;
}

Tensor Builder::arrange(const Tensor& tensor, DType dtype, const Dims& order) {
  return pad(tensor, dtype, order, Dims(tensor.rank()), Dims(tensor.rank()));
}

Tensor Builder::pad(const Tensor& tensor, DType dtype, const Dims& order, const Dims& before,
                    const Dims& after) {
  Dims shape = tensor.shape;
  for (std::size_t i = 0; i < shape.size(); ++i) shape[i] += before[i] + after[i];
  const bool padded = shape != tensor.shape;
  if (!padded && place_of(tensor) == Place::arena && tensor.dtype == dtype && tensor.offset == 0 &&
      tensor.is_dense(order)) {
    return tensor;
  }
  const auto source = is_constant(tensor) ? contents(tensor) : nullptr;
  Tensor whole = allocate(dtype, shape, order, source ? Place::constant : Place::arena);
  Tensor inside = whole;
  for (std::size_t i = 0; i < shape.size(); ++i)
    inside = inside.sliced(i, before[i], tensor.shape[i]);
  if (source) {
    plan_.buffers.back().packing = {source, tensor, inside};
  } else {
    plan_.buffers.back().padded = padded;
    copy(tensor, inside);
  }
  return whole;
}

Tensor Builder::reshape(const Tensor& tensor, const Dims& shape) {
  if (count_of(shape) != tensor.count()) {
    detail::fail<std::invalid_argument>("the shape ", to_string(tensor.shape), " cannot become ",
                                        to_string(shape));
  }
  Tensor view = tensor;
  view.strides = dense_strides(shape, row_major(shape.size()));
  view.shape = shape;
  if (tensor.count() == 0 || tensor.is_dense(row_major(tensor.rank()))) return view;
  if (without_ones(shape) != without_ones(tensor.shape)) {
    return reshape(arrange(tensor, tensor.dtype, row_major(tensor.rank())), shape);
  }
  for (std::size_t to = 0, from = 0; to < shape.size(); ++to) {
    if (shape[to] == 1) continue;
    while (tensor.shape[from] == 1) ++from;
    view.strides[to] = tensor.strides[from++];
  }
  return view;
}

}  // namespace tensorbus::provider
