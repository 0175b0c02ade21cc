#include "kernels/writer.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <set>
#include <stdexcept>

namespace tensorbus::provider {
namespace {

// Not streams: the application's locale may group digits.
using std::to_string;

constexpr const char* opening = "  TENSORBUS_INLINE static ";

std::string pack_of(DType dtype, int width) {
  return std::string("Pack<") + type_name(dtype) + ", " + to_string(width) + ">";
}

std::string each_lane(const Position& position) {
  return "#pragma unroll\n    for (int lane = 0; lane < " + to_string(position.width) +
         "; ++lane) ";
}

std::string term_name(std::size_t index) { return "t" + to_string(index); }

std::string held_name(DType dtype) {
  return dtype == DType::boolean ? "bool" : type_name(held_as(dtype));
}

/// Declares the names that a formula uses.
std::string operands_of(const Expression& expression, const Term& term) {
  if (formula_of(term.op) == nullptr) return "";
  const int count = operand_count(term.op);
  std::string text = " using T = " + held_name(expression[term.operands[count - 1]].type) + ";";
  for (int i = 0; i < count; ++i)
    text += std::string(" const auto ") + "abc"[i] + " = " + term_name(term.operands[i]) + ";";
  return text;
}

}  // namespace

const char* type_name(DType dtype) {
  switch (dtype) {
    case DType::float32:
      return "float";
    case DType::float16:
      return "Half";
    case DType::bfloat16:
      return "BFloat";
    case DType::float64:
      return "double";
    case DType::boolean:
      return "Bool";
    case DType::uint8:
      return "unsigned char";
    case DType::int8:
      return "signed char";
    case DType::uint16:
      return "unsigned short";
    case DType::int16:
      return "short";
    case DType::int32:
      return "int";
    case DType::uint32:
      return "unsigned";
    case DType::int64:
      return "long long";
    case DType::other:
      break;
  }
  throw std::logic_error("a step has a tensor of no known type");
}

std::string literal_of(DType held, double real, std::int64_t integer) {
  if (!is_float(held))
    return integer == INT64_MIN ? "(-9223372036854775807LL - 1)" : to_string(integer) + "LL";
  if (std::isnan(real)) return "not_a_number()";
  const std::string sign = std::signbit(real) ? "-" : "";
  if (std::isinf(real)) return sign + "infinity()";
  std::array<char, 32> digits{};
  char* end =
      std::to_chars(digits.begin(), digits.end(), std::fabs(real), std::chars_format::hex).ptr;
  return sign + "0x" + std::string(digits.data(), end) + (held == DType::float64 ? "" : "F");
}

void Writer::constants(std::initializer_list<std::pair<const char*, std::int64_t>> values) {
  for (const auto& [name, value] : values)
    text_ += std::string("  static constexpr int ") + name + " = " + to_string(value) + ";\n";
}

void Writer::flags(std::initializer_list<std::pair<const char*, bool>> values) {
  for (const auto& [name, value] : values)
    text_ +=
        std::string("  static constexpr bool ") + name + (value ? " = true;\n" : " = false;\n");
}

void Writer::window(const Window& window) {
  constants({{"taps_y", window.size[0]},
             {"taps_x", window.size[1]},
             {"stride_y", window.stride[0]},
             {"stride_x", window.stride[1]},
             {"dilation_y", window.dilation[0]},
             {"dilation_x", window.dilation[1]},
             {"pad_y", window.pad_before[0]},
             {"pad_x", window.pad_before[1]}});
}

void Writer::type(const std::string& name, DType dtype) {
  text_ += "  using " + name + " = " + type_name(dtype) + ";\n";
}

void Writer::function(const std::string& signature, const std::string& result) {
  text_ += opening + signature + " { return " + result + "; }\n";
}

void Writer::procedure(const std::string& signature, const std::string& statement) {
  text_ += opening + ("void " + signature) + " { " + statement + "; }\n";
}

bool Writer::is_rough() const {
  const DType dtype = problem_.step.output.dtype;
  return dtype == DType::float16 || dtype == DType::bfloat16;
}

std::string Writer::address(std::size_t slot) const {
  return std::string("static_cast<") + type_name(problem_.tensor(slot).dtype) + "*>(a.at[" +
         to_string(slot) + "])";
}

std::string Writer::load(const std::string& into, std::size_t slot, const Tensor& view,
                         const Position& position) const {
  if (!is_packed(view, position)) {
    return each_lane(position) + into + ".at[lane] = " + address(slot) + "[" +
           offset_of(view, position, true) + "];\n";
  }
  return "    " + into + (problem_.is_bound(slot) ? " = load_anywhere<" : " = load<") +
         to_string(position.width) + ">(" + address(slot) + " + (" + offset_of(view, position) +
         "));\n";
}

void Writer::locator(const std::string& name, std::size_t slot, const Position& position) {
  const Tensor& tensor = problem_.tensor(slot);
  function(std::string("const ") + type_name(tensor.dtype) + "* " + name + "(" +
               position.parameters() + ")",
           address(slot) + " + (" + offset_of(tensor, position) + ")");
}

void Writer::reader(const std::string& name, std::size_t slot, const Position& position) {
  reader(name, slot, problem_.tensor(slot), position);
}

void Writer::reader(const std::string& name, std::size_t slot, const Tensor& view,
                    const Position& position) {
  const std::string pack = pack_of(view.dtype, position.width);
  text_ += opening + pack + " " + name + "(" + position.parameters() + ") {\n    " + pack +
           " pack;\n" + load("pack", slot, view, position) + "    return pack;\n  }\n";
}

/// Statements that fill the struct `extra`, whose members go into `fields`.
std::string Writer::gathering(const Expression& expression, const Position& position,
                              std::string& fields) const {
  std::set<std::size_t> slots;
  for (const Term& term : expression) {
    if (term.op == Op::input) slots.insert(term.integer);
  }
  std::string text;
  for (const std::size_t slot : slots) {
    const Tensor& input = problem_.tensor(slot);
    fields += " " + pack_of(input.dtype, position.width) + " in" + to_string(slot) + ";";
    text += load("extra.in" + to_string(slot), slot, input, position);
  }
  return text;
}

std::string Writer::value_of(const Term& term, const Position& position) const {
  const std::string first = term_name(term.operands[0]);
  switch (term.op) {
    case Op::result:
      return "results[lane]";
    case Op::literal:
      return literal_of(term.type, term.real, term.integer);
    case Op::input:
      return "widen(extra.in" + to_string(term.integer) + ".at[lane])";
    case Op::fetch:
      return "widen(" + address(term.integer) + "[" +
             offset_of(problem_.tensor(term.integer), position, true) + " + " + first + "])";
    case Op::cast:
      return std::string("widen(narrow<") + type_name(term.type) + ">(" + first + "))";
    default:
      break;
  }
  if (term.type == DType::float32 && is_rough()) {
    if (term.op == Op::sigmoid) return "quick_reciprocal(1 + quick_exp(-" + first + "))";
    if (term.op == Op::gelu) return "quick_gelu(" + first + ")";
  }
  return formula_of(term.op);
}

/// Opens a loop over the lanes, in which the last term then holds the value.
std::string Writer::evaluation(const Expression& expression, const Position& position) const {
  std::string text = each_lane(position) + "{\n";
  for (std::size_t i = 0; i < expression.size(); ++i) {
    const Term& term = expression[i];
    text += "      " + held_name(term.type) + " " + term_name(i) + "; {" +
            operands_of(expression, term) + " " + term_name(i) + " = " + value_of(term, position) +
            "; }\n";
  }
  return text;
}

void Writer::source(const Expression& expression, const Position& position) {
  std::string fields;
  const std::string loads = gathering(expression, position, fields);
  text_ += opening + ("void source(" + position.parameters()) + ", " +
           held_name(expression.back().type) + "* values) {\n    struct {" + fields +
           " } extra;\n" + loads + evaluation(expression, position) +
           "      values[lane] = " + term_name(expression.size() - 1) + ";\n    }\n  }\n";
}

void Writer::epilogue(const Expression& expression, const Position& position, DType held) {
  if (expression.empty()) return epilogue({{Op::result, held}}, position, held);
  std::string fields;
  const std::string loads = gathering(expression, position, fields);
  text_ += "  struct Extra {" + fields + " };\n" + opening + "Extra gather(" +
           position.parameters() + ") {\n    Extra extra;\n" + loads + "    return extra;\n  }\n";

  flags({{"has_constant_extras", std::ranges::all_of(expression, [&](const Term& term) {
            return term.op != Op::input || problem_.is_constant(term.integer);
          })}});

  const Tensor& output = problem_.step.output;
  const std::size_t slot = problem_.output_slot();
  text_ += opening + ("void finish(" + position.parameters()) + ", const Extra& extra, const " +
           held_name(held) + "* results) {\n    " + pack_of(output.dtype, position.width) +
           " out;\n" + evaluation(expression, position) + "      out.at[lane] = narrow<" +
           type_name(output.dtype) + ">(" + term_name(expression.size() - 1) + ");\n    }\n";
  if (is_packed(output, position)) {
    text_ += (problem_.is_bound(slot) ? "    store_anywhere(" : "    store(") + address(slot) +
             " + (" + offset_of(output, position) + "), out);\n  }\n";
  } else {
    text_ += each_lane(position) + address(slot) + "[" + offset_of(output, position, true) +
             "] = out.at[lane];\n  }\n";
  }
}

}  // namespace tensorbus::provider
