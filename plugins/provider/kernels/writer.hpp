#pragma once

#include <initializer_list>
#include <string>
#include <utility>

#include "kernels/indexing.hpp"

namespace tensorbus::provider {

/// What kernels call an element in memory.
const char* type_name(DType dtype);
/// Source text with exactly this value.
std::string literal_of(DType held, double real, std::int64_t integer = 0);

/// Writes the members of the struct that tells a kernel's template about one step.
class Writer {
 public:
  explicit Writer(const Problem& problem) : problem_(problem) {}

  void constants(std::initializer_list<std::pair<const char*, std::int64_t>> values);
  void flags(std::initializer_list<std::pair<const char*, bool>> values);
  /// Its taps, strides, dilations and padding, along y and x.
  void window(const Window& window);
  void type(const std::string& name, DType dtype);
  /// A static function that returns `result`.
  void function(const std::string& signature, const std::string& result);
  void procedure(const std::string& signature, const std::string& statement);

  /// `name(a, indices...)` gives the address of an element of the tensor in `slot`.
  void locator(const std::string& name, std::size_t slot, const Position& position);
  /// `name(a, indices...)` gives the thread's elements of it, as a `Pack`.
  void reader(const std::string& name, std::size_t slot, const Position& position);
  /// The same for another view of that tensor's elements.
  void reader(const std::string& name, std::size_t slot, const Tensor& view,
              const Position& position);
  /// `source(a, indices..., values)` evaluates an expression.
  void source(const Expression& expression, const Position& position);
  /// `gather(a, indices...)` starts the loads of an epilogue, and returns them as an `Extra`.
  /// `finish(a, indices..., extra, results)` evaluates it, and writes the output. The work's
  /// results have the type `held`. With `has_constant_extras`, `gather` reads only constants.
  void epilogue(const Expression& expression, const Position& position,
                DType held = DType::float32);

  /// Whether the output has so few bits that quick approximations do not show in it.
  bool is_rough() const;
  const std::string& text() const { return text_; }

 private:
  std::string address(std::size_t slot) const;
  std::string load(const std::string& into, std::size_t slot, const Tensor& view,
                   const Position& position) const;
  std::string gathering(const Expression& expression, const Position& position,
                        std::string& fields) const;
  std::string evaluation(const Expression& expression, const Position& position) const;
  std::string value_of(const Term& term, const Position& position) const;

  const Problem& problem_;
  std::string text_;
};

}  // namespace tensorbus::provider
