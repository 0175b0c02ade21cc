// The C++ types of elements on the host, and conversions between them.
#pragma once

#include <bit>
#include <cstdint>
#include <stdexcept>
#include <type_traits>

#include "planner/dtype.hpp"

namespace tensorbus::provider {

// Written without branches, so that loops over them vectorise. The compiler's _Float16 goes through
// slow library calls on baseline x86-64.

inline std::uint32_t shift_to_nearest_even(std::uint32_t bits, int shift) {
  return (bits + (1U << (shift - 1)) - 1 + ((bits >> shift) & 1)) >> shift;
}

struct Float16 {
  static Float16 from(float value) {
    const auto bits = std::bit_cast<std::int32_t>(value);
    const std::int32_t size = bits & INT32_MAX;
    // Adding one half leaves a subnormal's bits, rounded, at the end of the sum.
    const std::uint32_t subnormal =
        std::bit_cast<std::uint32_t>(std::bit_cast<float>(size) + 0.5F) - (126U << 23);
    const std::uint32_t normal = shift_to_nearest_even(size - (112U << 23), 13);
    std::uint32_t rest = size < (113 << 23) ? subnormal : normal;
    rest = size >= std::bit_cast<std::int32_t>(65520.0F) ? 0x7C00 : rest;
    rest = size > (255 << 23) ? 0x7E00 : rest;
    return {static_cast<std::uint16_t>(((bits >> 16) & 0x8000) | rest)};
  }

  float value() const {
    const std::int32_t rest = bits & 0x7FFF;
    const auto subnormal = std::bit_cast<std::uint32_t>(static_cast<float>(rest) * 0x1p-24F);
    const std::uint32_t normal = (rest << 13) + ((rest >= 0x7C00 ? 224U : 112U) << 23);
    return std::bit_cast<float>((rest < 0x400 ? subnormal : normal) | ((bits & 0x8000U) << 16));
  }

  std::uint16_t bits;
};

struct BFloat16 {
  static BFloat16 from(float value) {
    const auto bits = std::bit_cast<std::uint32_t>(value);
    const bool is_nan = (bits & INT32_MAX) > (255U << 23);
    return {static_cast<std::uint16_t>(is_nan ? 0x7FC0 : shift_to_nearest_even(bits, 16))};
  }
  float value() const { return std::bit_cast<float>(std::uint32_t{bits} << 16); }

  std::uint16_t bits;
};

struct Boolean {
  static Boolean from(bool value) { return {value}; }
  bool value() const { return byte != 0; }

  std::uint8_t byte;
};

/// A stored element as a value of its held type.
template <class Stored>
auto widen(Stored stored) {
  if constexpr (std::is_class_v<Stored>) {
    return stored.value();
  } else if constexpr (std::is_same_v<Stored, std::uint32_t>) {
    return std::int64_t{stored};
  } else {
    return +stored;
  }
}

template <class Stored, class Held>
Stored narrow(Held value) {
  if constexpr (std::is_class_v<Stored>) {
    return Stored::from(static_cast<decltype(Stored{}.value())>(value));
  } else {
    return static_cast<Stored>(value);
  }
}

/// Calls `action` with a value of the type in which `dtype` is held.
template <class Action>
void with_held_type(DType dtype, Action action) {
  switch (held_as(dtype)) {
    case DType::float32:
      return action(float{});
    case DType::float64:
      return action(double{});
    case DType::boolean:
      return action(bool{});
    case DType::int32:
      return action(std::int32_t{});
    case DType::int64:
      return action(std::int64_t{});
    default:
      throw std::logic_error("an element has no type");
  }
}

/// Calls `action` with a value of the type in which `dtype` is stored.
template <class Action>
void with_stored_type(DType dtype, Action action) {
  switch (dtype) {
    case DType::float16:
      return action(Float16{});
    case DType::bfloat16:
      return action(BFloat16{});
    case DType::boolean:
      return action(Boolean{});
    case DType::uint8:
      return action(std::uint8_t{});
    case DType::int8:
      return action(std::int8_t{});
    case DType::uint16:
      return action(std::uint16_t{});
    case DType::int16:
      return action(std::int16_t{});
    case DType::uint32:
      return action(std::uint32_t{});
    default:
      with_held_type(dtype, [&]<class Held>(Held value) {
        if constexpr (!std::is_same_v<Held, bool>) action(value);
      });
  }
}

}  // namespace tensorbus::provider
