// Scalar arithmetic on the elements of a step's tensors.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "planner/dtype.hpp"

namespace tensorbus::provider {

// X(name, operands, the types it is defined for, formula). The host compiles each formula, and a
// kernel gets its text, so they cannot disagree. `a`, `b` and `c` have the C++ type `T`, except for
// the condition `a` of `select`, which is a bool. Integers wrap around.
// clang-format off
#define TENSORBUS_FORMULAS(X)                                                                     \
  X(add,           2, numbers,  a + b)                                                            \
  X(subtract,      2, numbers,  a - b)                                                            \
  X(multiply,      2, numbers,  a * b)                                                            \
  X(negate,        1, numbers,  -a)                                                               \
  X(abs,           1, numbers,  a <= 0 ? T(0) - a : a)                                            \
  X(max,           2, numbers,  a > b || a != a ? a : b)                                          \
  X(min,           2, numbers,  a < b || a != a ? a : b)                                          \
  X(relu,          1, numbers,  a < 0 ? T(0) : a)                                                 \
  X(less,          2, numbers,  a < b)                                                            \
  X(less_or_equal, 2, numbers,  a <= b)                                                           \
  X(equal,         2, all,      a == b)                                                           \
  X(not_equal,     2, all,      a != b)                                                           \
  X(select,        3, all,      a ? b : c)                                                        \
  X(both,          2, booleans, a && b)                                                           \
  X(either,        2, booleans, a || b)                                                           \
  X(invert,        1, booleans, !a)                                                               \
  X(quotient,      2, integers, b == 0 ? T(0) : (b == -1 ? -a : a / b))                           \
  X(remainder,     2, integers, b == 0 || b == -1 ? T(0) : a % b)                                 \
  X(bit_and,       2, integers, a & b)                                                            \
  X(bit_or,        2, integers, a | b)                                                            \
  X(bit_xor,       2, integers, a ^ b)                                                            \
  X(divide,        2, floats,   a / b)                                                            \
  X(fmod,          2, floats,   fmod(a, b))                                                       \
  X(pow,           2, floats,   pow(a, b))                                                        \
  X(sqrt,          1, floats,   sqrt(a))                                                          \
  X(exp,           1, floats,   exp(a))                                                           \
  X(expm1,         1, floats,   expm1(a))                                                         \
  X(log,           1, floats,   log(a))                                                           \
  X(log1p,         1, floats,   log1p(a))                                                         \
  X(floor,         1, floats,   floor(a))                                                         \
  X(ceil,          1, floats,   ceil(a))                                                          \
  X(rint,          1, floats,   rint(a))                                                          \
  X(sin,           1, floats,   sin(a))                                                           \
  X(cos,           1, floats,   cos(a))                                                           \
  X(tan,           1, floats,   tan(a))                                                           \
  X(asin,          1, floats,   asin(a))                                                          \
  X(acos,          1, floats,   acos(a))                                                          \
  X(atan,          1, floats,   atan(a))                                                          \
  X(sinh,          1, floats,   sinh(a))                                                          \
  X(cosh,          1, floats,   cosh(a))                                                          \
  X(tanh,          1, floats,   tanh(a))                                                          \
  X(asinh,         1, floats,   asinh(a))                                                         \
  X(acosh,         1, floats,   acosh(a))                                                         \
  X(atanh,         1, floats,   atanh(a))                                                         \
  X(erf,           1, floats,   erf(a))                                                           \
  X(sigmoid,       1, floats,   1 / (1 + exp(-a)))                                                \
  X(gelu,          1, floats,   a * T(0.5) * (1 + erf(a * T(0.7071067811865476))))                \
  X(gelu_tanh,     1, floats,   a * T(0.5) * (1 + tanh(T(0.7978845608028654) * (a + T(0.044715) * a * a * a))))
// clang-format on

enum class Op : std::uint8_t {
  /// The step's own result at this position. Only an epilogue has it.
  result,
  /// `real` if the type is a float, which it fits exactly, and else `integer`. May be NaN or
  /// infinite.
  literal,
  /// The element of the step's input number `integer` at this position.
  input,
  /// The element that lies operand 0 (an int32, perhaps negative) elements beyond the one that
  /// `input` would read. It is always inside the buffer.
  fetch,
  /// Operand 0 converted as in C++: to the nearest even float, toward zero, or modulo 2^bits.
  cast,
#define TENSORBUS_NAME(name, ...) name,
  TENSORBUS_FORMULAS(TENSORBUS_NAME)
#undef TENSORBUS_NAME
};

const char* name_of(Op op);
int operand_count(Op op);
/// The C++ text of the formula; null for the operations that have none.
const char* formula_of(Op op);

/// A term's value has the C++ type `held_as(type)`. Only `input`, `fetch` and `cast` have a `type`
/// that is narrower than that. A formula's `T` is the held type of its last operand.
struct Term {
  Op op{};
  DType type{};
  std::array<int, 3> operands{};  // earlier terms
  std::int64_t integer = 0;
  double real = 0;
};

/// Its value is that of the last term. To store it is to cast it to the output's type.
using Expression = std::vector<Term>;

/// "add(relu(result), in2)". Expressions that differ have different texts.
std::string to_string(const Expression& expression);

}  // namespace tensorbus::provider
