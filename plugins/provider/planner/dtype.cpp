#include "planner/dtype.hpp"

#include <algorithm>
#include <array>

namespace tensorbus::provider {
namespace {

struct Facts {
  const char* name;
  std::size_t size;
  std::int64_t onnx_number;
};

/// In the order of `DType`.
constexpr std::array<Facts, 13> facts{{
    {"other", 0, 0},
    {"float32", 4, 1},
    {"float16", 2, 10},
    {"bfloat16", 2, 16},
    {"float64", 8, 11},
    {"bool", 1, 9},
    {"uint8", 1, 2},
    {"int8", 1, 3},
    {"uint16", 2, 4},
    {"int16", 2, 5},
    {"int32", 4, 6},
    {"uint32", 4, 12},
    {"int64", 8, 7},
}};

}  // namespace

std::size_t size_of(DType dtype) { return facts.at(static_cast<std::size_t>(dtype)).size; }

const char* name_of(DType dtype) { return facts.at(static_cast<std::size_t>(dtype)).name; }

DType dtype_from_onnx(std::int64_t number) {
  const auto* found = std::ranges::find(facts, number, &Facts::onnx_number);
  return found == facts.end() ? DType::other : static_cast<DType>(found - facts.begin());
}

}  // namespace tensorbus::provider
