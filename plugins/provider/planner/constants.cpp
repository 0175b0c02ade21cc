#include <stdexcept>

#include "planner/builder.hpp"
#include "planner/host_math.hpp"
#include "planner/recipe.hpp"

namespace tensorbus::provider {
namespace {

template <class T>
HostView dense_view(const T* values, DType dtype, const Dims& shape) {
  return {reinterpret_cast<std::byte*>(const_cast<T*>(values)),
          {-1, dtype, shape, dense_strides(shape, row_major(shape.size()))}};
}

template <class T>
constexpr DType dtype_of = std::is_integral_v<T> ? DType::int64 : DType::float64;

}  // namespace

Tensor Builder::define(Tensor whole, std::shared_ptr<const Recipe> recipe) {
  const auto [entry, is_new] = constants_.try_emplace(recipe->id, whole.buffer);
  whole.buffer = entry->second;
  if (is_new) {
    plan.buffers[whole.buffer].place = Place::constant;
    plan.buffers[whole.buffer].recipe = std::move(recipe);
  }
  return whole;
}

Tensor Builder::constant(std::shared_ptr<const Constant> values) {
  Tensor whole = allocate(values->dtype, values->shape);
  return define(std::move(whole), Recipe::of(std::move(values)));
}

template <class T>
Tensor Builder::table(DType dtype, const Dims& shape, const std::vector<T>& values) {
  if (count_of(shape) != std::ssize(values)) throw std::logic_error("a table has the wrong size");
  std::vector<std::byte> bytes(values.size() * size_of(dtype));
  copy_on_host(dense_view(values.data(), dtype_of<T>, shape),
               dense_view(bytes.data(), dtype, shape));
  return constant(Constant::known_by_its_bytes(dtype, shape, std::move(bytes)));
}

Tensor Builder::integers(DType dtype, const Dims& shape, const Dims& values) {
  return table(dtype, shape, values);
}

Tensor Builder::reals(DType dtype, const Dims& shape, const std::vector<double>& values) {
  return table(dtype, shape, values);
}

Tensor Builder::filled(DType dtype, const Dims& shape, double value) {
  count_of(shape);
  return reals(dtype, {}, {value}).broadcast_to(shape);
}

Tensor Builder::coordinates(std::int64_t count, std::size_t axis, std::size_t rank) {
  Dims shape(rank, 1);
  shape.at(axis) = count;
  return integers(DType::int32, shape, row_major(count_of(shape)));
}

template <class T>
std::vector<T> Builder::read(const Tensor& tensor) const {
  if (!is_constant(tensor)) throw std::logic_error("a value is not known when planning");
  const auto& stored = buffer_of(tensor).recipe->stored;
  const std::vector<std::byte> made = stored ? std::vector<std::byte>{} : buffer_of(tensor).pack();
  std::vector<T> values(tensor.count());
  copy_on_host({const_cast<std::byte*>((stored ? stored->bytes : made).data()), tensor},
               dense_view(values.data(), dtype_of<T>, tensor.shape));
  return values;
}

Dims Builder::read_integers(const Tensor& tensor) const { return read<std::int64_t>(tensor); }

std::vector<double> Builder::read_reals(const Tensor& tensor) const { return read<double>(tensor); }

Formula Builder::literal_or(const Tensor& tensor) const {
  const Tensor one = tensor.without_repeats();
  if (!is_constant(one) || one.count() != 1 || !buffer_of(one).recipe->stored) return tensor;
  return is_float(one.dtype) ? Formula::real(read_reals(one)[0], one.dtype)
                             : Formula::integer(read_integers(one)[0], one.dtype);
}

}  // namespace tensorbus::provider
