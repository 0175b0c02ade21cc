#include "planner/formula.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <unordered_map>

namespace tensorbus::provider {
namespace {

/// Of two held types.
DType wider(DType a, DType b) {
  using enum DType;
  constexpr std::array ascending{other, boolean, int32, int64, float32, float64};
  return std::ranges::find(ascending, a) < std::ranges::find(ascending, b) ? b : a;
}

bool compares(Op op) { return op >= Op::less && op <= Op::not_equal; }

bool are_equal(const Term& a, const Term& b) {
  return a.op == b.op && a.type == b.type && a.operands == b.operands && a.integer == b.integer &&
         std::bit_cast<std::uint64_t>(a.real) == std::bit_cast<std::uint64_t>(b.real);
}

}  // namespace

struct Formula::Node {
  Term term;
  std::vector<Formula> operands;
  Tensor tensor;
  bool is_plain_number = false;
};

Formula::Formula(Node node) : node_(std::make_shared<const Node>(std::move(node))) {}

Formula::Formula(Tensor tensor) : Formula(Node{{Op::input, tensor.dtype}, {}, std::move(tensor)}) {}

Formula::Formula(double number)
    : Formula(Node{{.op = Op::literal, .type = DType::float32, .real = number}, {}, {}, true}) {}

Formula::Formula(Op op, std::vector<Formula> operands) {
  const std::span values = std::span(operands).subspan(op == Op::select ? 1 : 0);
  DType type = DType::other;
  for (const Formula& value : values) {
    if (!value.node_->is_plain_number) type = wider(type, held_as(value.type()));
  }
  if (type == DType::other) type = DType::float32;
  for (Formula& value : values) value = value.cast(type);
  node_ = Formula(Node{{op, compares(op) ? DType::boolean : type}, std::move(operands)}).node_;
}

Formula Formula::integer(std::int64_t value, DType type) {
  return Formula(Node{{.op = Op::literal, .type = held_as(type), .integer = value}});
}

Formula Formula::real(double value, DType type) {
  if (type != DType::float64) value = static_cast<float>(value);
  return Formula(Node{{.op = Op::literal, .type = held_as(type), .real = value}});
}

Formula Formula::result(DType type) { return Formula(Node{{Op::result, type}}); }

Formula Formula::fetch(Tensor view, const Formula& distance) {
  return Formula(Node{{Op::fetch, view.dtype}, {distance.cast(DType::int32)}, std::move(view)});
}

Formula Formula::of(const Expression& expression, std::span<const Formula> inputs,
                    const Formula& result) {
  std::vector<Formula> made;
  made.reserve(expression.size());
  for (const Term& term : expression) {
    std::vector<Formula> operands;
    operands.reserve(term.operands.size());
    for (int i = 0; i < operand_count(term.op); ++i) operands.push_back(made[term.operands.at(i)]);
    if (term.op == Op::result) {
      made.push_back(result);
    } else if (term.op == Op::input) {
      made.push_back(inputs[term.integer]);
    } else if (term.op == Op::fetch) {
      made.push_back(fetch(inputs[term.integer].tensor(), operands[0]));
    } else {
      made.push_back(Formula(Node{term, std::move(operands)}));
    }
  }
  return made.empty() ? result : made.back();
}

Op Formula::op() const { return node_->term.op; }
DType Formula::type() const { return node_->term.type; }
const Formula& Formula::operand(std::size_t i) const { return node_->operands.at(i); }
const Tensor& Formula::tensor() const { return node_->tensor; }

std::optional<double> Formula::number() const {
  return op() == Op::literal && is_float(type()) ? std::optional(node_->term.real) : std::nullopt;
}

Formula Formula::cast(DType dtype) const {
  if (node_->is_plain_number) {
    const double value = node_->term.real;
    const Formula typed =
        is_float(dtype) ? real(value, dtype) : integer(static_cast<std::int64_t>(value), dtype);
    return typed.cast(dtype);
  }
  if (dtype == type() || dtype == held_as(type())) return *this;
  return Formula(Node{{Op::cast, dtype}, {*this}});
}

const Formula& Formula::unrounded() const {
  const bool rounds = op() == Op::cast && held_as(type()) == DType::float32 &&
                      held_as(operand(0).type()) == DType::float32;
  return rounds ? operand(0).unrounded() : *this;
}

class Formula::Flattener {
 public:
  explicit Flattener(std::vector<Tensor>& inputs) : inputs_(inputs), first_(std::ssize(inputs)) {}

  int add(const Formula& formula) {
    const Node& node = *formula.node_;
    if (node.is_plain_number) return place(formula.cast(DType::float32).node_->term);
    if (const auto found = done_.find(&node); found != done_.end()) return found->second;
    Term term = node.term;
    term.operands = {};
    for (std::size_t i = 0; i < node.operands.size(); ++i)
      term.operands.at(i) = add(node.operands[i]);
    if (term.op == Op::input || term.op == Op::fetch) term.integer = slot_of(node.tensor);
    return done_[&node] = place(term);
  }

  Expression expression;

 private:
  int place(const Term& term) {
    const auto found =
        std::ranges::find_if(expression, [&](const Term& other) { return are_equal(other, term); });
    const auto index = static_cast<int>(found - expression.begin());
    if (found == expression.end()) expression.push_back(term);
    return index;
  }

  std::int64_t slot_of(const Tensor& tensor) {
    for (std::int64_t i = first_; i < std::ssize(inputs_); ++i) {
      if (inputs_[i].is_same_view(tensor)) return i;
    }
    inputs_.push_back(tensor);
    return std::ssize(inputs_) - 1;
  }

  std::vector<Tensor>& inputs_;
  std::int64_t first_;
  std::unordered_map<const Node*, int> done_;
};

Expression Formula::flatten(std::vector<Tensor>& inputs) const {
  Flattener flattener(inputs);
  flattener.add(*this);
  return std::move(flattener.expression);
}

}  // namespace tensorbus::provider
