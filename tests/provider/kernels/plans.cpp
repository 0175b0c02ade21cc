#include "plans.hpp"

#include <cmath>
#include <random>

#include "planner/elements.hpp"
#include "planner/host_steps.hpp"
#include "tensor/text.hpp"

namespace tensorbus::provider {
namespace {

void put(Bytes& bytes, DType dtype, std::int64_t index, double value) {
  with_stored_type(dtype, [&]<class Stored>(Stored) {
    using Held = decltype(widen(Stored{}));
    reinterpret_cast<Stored*>(bytes.data())[index] = narrow<Stored>(static_cast<Held>(value));
  });
}

double get(const Bytes& bytes, DType dtype, std::size_t index) {
  double value = 0;
  with_stored_type(dtype, [&]<class Stored>(Stored) {
    value = static_cast<double>(widen(reinterpret_cast<const Stored*>(bytes.data())[index]));
  });
  return value;
}

}  // namespace

Tensor Sample::tensor(DType dtype, const Dims& shape, Dims order, Place place, std::int64_t pitch) {
  if (order.empty()) order = row_major(shape.size());
  Dims whole = shape;
  if (pitch != 0) whole[order.back()] = pitch;
  const auto number = static_cast<int>(plan.buffers.size());
  Buffer& buffer = plan.buffers.emplace_back(Buffer{place, count_of(whole) * size_of(dtype)});
  if (place == Place::arena) {
    buffer.position = plan.arena_bytes;
    plan.arena_bytes += (buffer.bytes + arena_alignment - 1) / arena_alignment * arena_alignment;
  }
  std::mt19937 random(number);
  Bytes& bytes = contents.emplace_back(buffer.bytes);
  for (std::int64_t i = 0; i < count_of(whole); ++i) {
    const auto bits = static_cast<double>(random() % 65536);
    put(bytes, dtype, i, is_float(dtype) ? bits / 32768 - 1 : std::fmod(bits, 9) - 4);
  }
  const auto offset = static_cast<std::int64_t>(pitch != 0 ? vector_alignment / size_of(dtype) : 0);
  return {number, dtype, shape, dense_strides(whole, order), offset};
}

Tensor Sample::image(DType dtype, const Dims& shape, std::int64_t pitch, Place place) {
  return tensor(dtype, shape, channels_last(), place, pitch);
}

void Sample::set(const Tensor& tensor, std::int64_t index, double value) {
  put(contents[tensor.buffer], tensor.dtype, index, value);
}

std::vector<Bytes> Sample::expected() const {
  std::vector<Bytes> result = contents;
  std::vector<std::byte*> bases;
  bases.reserve(result.size());
  for (Bytes& bytes : result) bases.push_back(bytes.data());
  for (const Step& step : plan.steps) run_on_host(step, bases);
  return result;
}

int add(Expression& terms, Op op, DType type, std::array<int, 3> operands) {
  terms.push_back({op, type, operands});
  return static_cast<int>(terms.size()) - 1;
}

int add_input(Expression& terms, const Step& step, std::size_t slot) {
  const int term = add(terms, Op::input, step.inputs[slot].dtype);
  terms.back().integer = static_cast<std::int64_t>(slot);
  return term;
}

Expression swish() {
  constexpr DType type = DType::float32;
  return {{Op::result, type}, {Op::sigmoid, type, {0}}, {Op::multiply, type, {0, 1}}};
}

Step convolution(Sample& sample, const Tensor& images, const Filters& filters) {
  const auto& [count, size, stride, dilation, groups, pitch] = filters;
  const std::int64_t pad = size / 2 * dilation;
  const Window window{{size, size}, {stride, stride}, {dilation, dilation}, {pad, pad}, {pad, pad}};
  const Dims& in = images.shape;
  const Dims out{in[0], count, (in[2] - 1) / stride + 1, (in[3] - 1) / stride + 1};
  const Dims order = groups == in[1] ? Dims{1, 2, 3, 0} : channels_last();
  const DType dtype = images.dtype;
  return {
      .work = Convolution{window, groups, {true, true}},
      .inputs = {images,
                 sample.tensor(dtype, {count, in[1] / groups, size, size}, order, Place::constant),
                 sample.image(dtype, {1, count, 1, 1}, 0, Place::constant).broadcast_to(out),
                 sample.image(dtype, out, 0, Place::constant)},
      .output = sample.image(dtype, out, pitch),
      .epilogue = swish()};
}

std::string difference(const Bytes& got, const Bytes& expected, DType dtype, double tolerance) {
  if (dtype == DType::float16) tolerance += 2e-3;
  if (dtype == DType::bfloat16) tolerance += 1.6e-2;
  if (is_float(dtype)) tolerance += dtype == DType::float64 ? 1e-12 : 2e-5;
  for (std::size_t i = 0; i < expected.size() / size_of(dtype); ++i) {
    const double a = get(got, dtype, i);
    const double b = get(expected, dtype, i);
    const bool is_close = std::isfinite(b) ? std::fabs(a - b) <= tolerance * (1 + std::fabs(b))
                                           : a == b || (std::isnan(a) && std::isnan(b));
    if (!is_close) return detail::concat("element ", i, " is ", a, ", not ", b);
  }
  return "";
}

}  // namespace tensorbus::provider
