// Hands the table of operators to the test that keeps docs/operators.md current.
#include "planner/operators.hpp"

/// The newest opset, and then a line for each operator, with tabs between its fields.
extern "C" [[gnu::visibility("default")]] const char* tensorbus_provider_operators() {
  using namespace tensorbus::provider;
  using tensorbus::detail::concat;
  static std::string text;
  text = concat(newest_opset);
  for (const Operator& entry : all_operators()) {
    text += concat('\n', entry.type, '\t', entry.first_version, '\t',
                   entry.takes == Takes::floats ? "floats" : "all", '\t');
    for (const std::size_t input : entry.traits.known) text += concat(input, ' ');
    text += concat('\t', entry.traits.limits);
  }
  return text.c_str();
}
