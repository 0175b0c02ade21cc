#include "planner/expression.hpp"

#include <charconv>

namespace tensorbus::provider {
namespace {

struct Facts {
  const char* name;
  int operands;
  const char* formula;
};

#define TENSORBUS_FACTS(name, operands, types, formula) {#name, operands, #formula},
/// In the order of `Op`.
constexpr auto facts = std::to_array<Facts>({{"result", 0, nullptr},
                                             {"literal", 0, nullptr},
                                             {"input", 0, nullptr},
                                             {"fetch", 1, nullptr},
                                             {"cast", 1, nullptr},
                                             TENSORBUS_FORMULAS(TENSORBUS_FACTS)});
#undef TENSORBUS_FACTS

std::string literal_text(const Term& term) {
  if (!is_float(term.type)) {
    if (term.type == DType::boolean) return term.integer != 0 ? "true" : "false";
    return std::to_string(term.integer) + (term.type == DType::int64 ? "l" : "");
  }
  std::array<char, 32> text{};
  char* last = text.data() + text.size();
  const auto written = term.type == DType::float32
                           ? std::to_chars(text.data(), last, static_cast<float>(term.real))
                           : std::to_chars(text.data(), last, term.real);
  return std::string(text.data(), written.ptr) + (term.type == DType::float32 ? "f" : "d");
}

}  // namespace

const char* name_of(Op op) { return facts.at(static_cast<std::size_t>(op)).name; }
int operand_count(Op op) { return facts.at(static_cast<std::size_t>(op)).operands; }
const char* formula_of(Op op) { return facts.at(static_cast<std::size_t>(op)).formula; }

std::string to_string(const Expression& expression) {
  std::vector<int> uses(expression.size());
  for (const Term& term : expression) {
    for (int i = 0; i < operand_count(term.op); ++i) ++uses[term.operands.at(i)];
  }
  // A term that is used twice gets a name, or the text could double with each.
  std::string definitions;
  std::vector<std::string> texts;
  for (const Term& term : expression) {
    std::string text = term.op == Op::cast ? name_of(term.type) : name_of(term.op);
    if (term.op == Op::literal) text = literal_text(term);
    if (term.op == Op::input || term.op == Op::fetch) text = "in" + std::to_string(term.integer);
    if (const int count = operand_count(term.op); count > 0) {
      for (int i = 0; i < count; ++i) text += (i == 0 ? "(" : ", ") + texts[term.operands.at(i)];
      text += ')';
      if (uses[texts.size()] > 1) {
        const std::string name = 't' + std::to_string(texts.size());
        definitions.append(name).append(" = ").append(text).append("; ");
        text = name;
      }
    }
    texts.push_back(std::move(text));
  }
  return texts.empty() ? "" : definitions + texts.back();
}

}  // namespace tensorbus::provider
