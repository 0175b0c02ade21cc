#include "planner/host_math.hpp"

#include <bit>
#include <cstring>

namespace tensorbus::provider {
namespace {

template <class T>
T read(const std::byte* base, std::int64_t index) {
  T value;
  std::memcpy(&value, base + index * static_cast<std::int64_t>(sizeof(T)), sizeof(T));
  return value;
}

template <class T>
void write(std::byte* base, std::int64_t index, T value) {
  std::memcpy(base + index * static_cast<std::int64_t>(sizeof(T)), &value, sizeof(T));
}

std::uint32_t shift_to_nearest_even(std::uint32_t bits, int shift) {
  return (bits + (1U << (shift - 1)) - 1 + ((bits >> shift) & 1)) >> shift;
}

// Written out, since the compiler's _Float16 goes through slow library calls on baseline x86-64.
std::uint16_t to_float16(float value) {
  const std::uint32_t sign = (std::bit_cast<std::uint32_t>(value) >> 16) & 0x8000;
  const float size = std::fabs(value);
  if (std::isnan(value)) return sign | 0x7E00;
  if (size >= 65520) return sign | 0x7C00;
  if (size < 0x1p-14F) return sign | static_cast<std::uint32_t>(std::rint(size * 0x1p24F));
  return sign | shift_to_nearest_even(std::bit_cast<std::uint32_t>(size) - (112U << 23), 13);
}

float from_float16(std::uint16_t bits) {
  const std::uint32_t rest = bits & 0x7FFF;
  float size = std::bit_cast<float>((rest << 13) + ((rest >= 0x7C00 ? 224U : 112U) << 23));
  if (rest < 0x400) size = static_cast<float>(rest) * 0x1p-24F;
  return (bits & 0x8000) != 0 ? -size : size;
}

std::uint16_t to_bfloat16(float value) {
  return std::isnan(value) ? 0x7FC0
                           : shift_to_nearest_even(std::bit_cast<std::uint32_t>(value), 16);
}

float from_bfloat16(std::uint16_t bits) { return std::bit_cast<float>(std::uint32_t{bits} << 16); }

}  // namespace

float load_float(const std::byte* base, DType dtype, std::int64_t index) {
  switch (dtype) {
    case DType::float16:
      return from_float16(read<std::uint16_t>(base, index));
    case DType::bfloat16:
      return from_bfloat16(read<std::uint16_t>(base, index));
    case DType::uint8:
      return read<std::uint8_t>(base, index);
    case DType::int32:
      return static_cast<float>(read<std::int32_t>(base, index));
    case DType::int64:
      return static_cast<float>(read<std::int64_t>(base, index));
    default:
      return read<float>(base, index);
  }
}

void store_float(std::byte* base, DType dtype, std::int64_t index, float value) {
  switch (dtype) {
    case DType::float16:
      return write(base, index, to_float16(value));
    case DType::bfloat16:
      return write(base, index, to_bfloat16(value));
    case DType::uint8:
      return write(base, index, static_cast<std::uint8_t>(value));
    default:
      return write(base, index, value);
  }
}

float apply_on_host(const Link& link, float value, float operand) {
  return apply(link, value, operand, [](float x, DType dtype) {
    return dtype == DType::float16 ? from_float16(to_float16(x)) : from_bfloat16(to_bfloat16(x));
  });
}

void evaluate_chain(std::span<const Link> chain, std::vector<Tensor> views,
                    std::span<const std::byte* const> bases, const Tensor& output,
                    std::byte* output_base) {
  views.push_back(output);
  for_each_element(views, [&](const Dims& indices) {
    std::size_t taken = 0;
    const auto next = [&] {
      const std::size_t i = taken++;
      return load_float(bases[i], views[i].dtype, indices[i]);
    };
    float value = next();
    for (const Link& link : chain)
      value = apply_on_host(link, value, link.has_operand() ? next() : 0);
    store_float(output_base, output.dtype, indices.back(), value);
  });
}

}  // namespace tensorbus::provider
