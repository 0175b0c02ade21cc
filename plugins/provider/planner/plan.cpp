#include "planner/plan.hpp"

#include <algorithm>
#include <bit>
#include <utility>

#include "tensor/text.hpp"

namespace tensorbus::provider {
namespace {

using detail::concat;

const char* text_of(Reduction reduction) {
  return std::array{"sum", "mean", "max", "min", "product"}.at(static_cast<std::size_t>(reduction));
}

std::string text_of(const Window& window) {
  std::string text;
  for (const auto& [height, width] :
       {window.size, window.stride, window.dilation, window.pad_before, window.pad_after}) {
    text += concat(height, 'x', width, ' ');
  }
  return text;
}

/// What people want to know of a work, and what else sets it apart.
struct Describe {
  using Texts = std::pair<std::string, std::string>;
  static std::string exactly(float x) { return std::to_string(std::bit_cast<std::uint32_t>(x)); }

  Texts operator()(const Elementwise&) const { return {"Elementwise", ""}; }
  Texts operator()(const Convolution& work) const {
    return {"Convolution", concat(text_of(work.window), work.groups)};
  }
  Texts operator()(const MatMul& work) const { return {"MatMul", exactly(work.alpha)}; }
  Texts operator()(const Pool& work) const {
    return {concat("Pool:", text_of(work.reduction)),
            concat(text_of(work.window), work.counts_padding)};
  }
  Texts operator()(const Reduce& work) const {
    return {concat("Reduce:", text_of(work.reduction)), to_string(work.source)};
  }
  Texts operator()(const Normalize& work) const {
    constexpr std::array names{"softmax", "log_softmax", "standard", "rms"};
    return {concat("Normalize:", names.at(static_cast<std::size_t>(work.norm))),
            to_string(work.axes) + exactly(work.epsilon) + to_string(work.source)};
  }
  Texts operator()(const Attention& work) const {
    return {work.masked ? "Attention+mask" : "Attention",
            concat(exactly(work.scale), ' ', work.zeroes_hidden_rows)};
  }
};

/// "+sigmoid+multiply", or only a count of many operations.
std::string summary_of(const Expression& expression) {
  std::string text;
  int count = 0;
  for (const Term& term : expression) {
    if (operand_count(term.op) == 0) continue;
    text += concat('+', name_of(term.op));
    ++count;
  }
  return count <= 4 ? text : concat('+', count, " operations");
}

std::string kind_of(const Step& step) {
  std::string text = std::visit(Describe{}, step.work).first;
  if (const Addends* addends = step.addends()) {
    if (addends->bias) text += "+bias";
    if (addends->residual) text += "+residual";
  }
  return text;
}

}  // namespace

std::size_t Step::operand_count() const {
  if (const Addends* added = addends()) return 2 + added->bias + added->residual;
  if (const auto* attention = std::get_if<Attention>(&work)) return 3 + attention->masked;
  if (source() == nullptr) return std::holds_alternative<Pool>(work) ? 1 : 0;
  std::int64_t last = 0;
  for (const Term& term : *source()) {
    if (term.op == Op::input || term.op == Op::fetch) last = std::max(last, term.integer);
  }
  return last + 1;
}

DType Step::result_type() const {
  return source() != nullptr ? held_as(source()->back().type) : DType::float32;
}

const Expression* Step::source() const {
  if (const auto* reduce = std::get_if<Reduce>(&work)) return &reduce->source;
  if (const auto* normalize = std::get_if<Normalize>(&work)) return &normalize->source;
  return nullptr;
}

Expression* Step::source() { return const_cast<Expression*>(std::as_const(*this).source()); }

const Addends* Step::addends() const {
  if (const auto* convolution = std::get_if<Convolution>(&work)) return &convolution->addends;
  if (const auto* product = std::get_if<MatMul>(&work)) return &product->addends;
  return nullptr;
}

Addends* Step::addends() { return const_cast<Addends*>(std::as_const(*this).addends()); }

std::optional<Op> Step::activation() const {
  const bool is_one = epilogue.size() == 2 && epilogue[0].op == Op::result &&
                      provider::operand_count(epilogue[1].op) == 1 &&
                      formula_of(epilogue[1].op) != nullptr;
  return is_one ? std::optional(epilogue[1].op) : std::nullopt;
}

std::string to_string(const Tensor& view) {
  return concat(name_of(view.dtype), to_string(view.shape), to_string(view.strides), '+',
                view.offset, ';');
}

std::string to_string(const Step& step) {
  std::string text = kind_of(step);
  if (step.source() != nullptr && step.source()->size() > 1)
    text += '(' + summary_of(*step.source()).substr(1) + ')';
  text += summary_of(step.epilogue);
  return concat(text == "Elementwise" ? "Copy" : text, ' ', name_of(step.output.dtype),
                to_string(step.output.shape), " (", step.name, ')');
}

std::string key_of(const Step& step) {
  std::string key = concat(kind_of(step), ' ', std::visit(Describe{}, step.work).second, ' ',
                           to_string(step.epilogue), ' ');
  for (const Tensor& input : step.inputs) key += to_string(input);
  return key + to_string(step.output);
}

}  // namespace tensorbus::provider
