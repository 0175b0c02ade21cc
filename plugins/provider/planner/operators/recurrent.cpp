// Recurrent layers are unrolled: one product for all inputs, then one or two for each step in time.
#include <algorithm>

#include "planner/operators.hpp"

namespace tensorbus::provider {
namespace {

using Names = std::vector<std::string>;

std::optional<Op> activation_named(const std::string& name) {
  if (name == "Sigmoid") return Op::sigmoid;
  if (name == "Tanh") return Op::tanh;
  return name == "Relu" ? std::optional(Op::relu) : std::nullopt;
}

/// One direction of a layer. Its tensors are [batch, gates * hidden], or a gate's part of that.
class Pass {
 public:
  Pass(Lowering& lowering, std::int64_t direction, std::int64_t gates, const Names& usual)
      : n(lowering), direction_(direction), gates_(gates), hidden_(n.inputs[2].shape[2]) {
    const Names names = n.node.attribute("activations", Names{});
    for (std::size_t i = 0; i < usual.size(); ++i) {
      const std::size_t own = direction * usual.size() + i;
      activations_.push_back(*activation_named(own < names.size() ? names[own] : usual[i]));
    }
  }

  /// This direction's part of an input, which has `shape`; zeros if there is none.
  Tensor parameter(std::size_t input, const Dims& shape) const {
    if (!n.node.has_input(input)) return n.builder.filled(DType::float32, shape, 0);
    Tensor all = n.inputs[input];
    require_rank(all, shape.size() + 1, shape.size() + 1);
    if ((input == 5 || input == 6) && n.node.flag("layout")) all = all.permuted({1, 0, 2});
    if (all.shape[0] <= direction_ || part_of(all.shape, 1) != shape)
      refuse("expected ", to_string(shape), " for each direction in input ", input, ", got ",
             to_string(all.shape));
    return n.builder.reshape(all.sliced(0, direction_, 1), shape);
  }

  Tensor gate(const Tensor& all, std::int64_t first, std::int64_t count = 1) const {
    return all.sliced(all.rank() - 1, first * hidden_, count * hidden_);
  }
  /// Of the inputs for 0, and of the state for 1.
  Tensor bias(std::int64_t half) const {
    return gate(parameter(3, {2 * gates_ * hidden_}), half * gates_, gates_);
  }

  /// `h` times the recurrent weights of some gates.
  Tensor recur(const Tensor& h, std::int64_t first, std::int64_t count) const {
    const Tensor weights = parameter(2, {gates_ * hidden_, hidden_}).transposed();
    return multiply_matrices(n.builder, h, gate(weights, first, count), n.storage());
  }

  Formula activate(std::size_t which, const Formula& x) const {
    const float limit = n.node.attribute("clip", 0.0F);
    return limit > 0 ? unclipped(which, clamp(x, -limit, limit)) : unclipped(which, x);
  }
  Formula unclipped(std::size_t which, const Formula& x) const {
    return apply(activations_[which], x);
  }

  Lowering& n;

 private:
  std::int64_t direction_, gates_, hidden_;
  std::vector<Op> activations_;
};

using State = std::vector<Tensor>;

struct Rnn {
  static constexpr std::int64_t gates = 1, states = 1;
  static Names activations() { return {"Tanh"}; }

  static std::vector<Formula> step(const Pass& p, const Tensor& x, const State& state) {
    return {p.activate(0, p.n.compute(p.recur(state[0], 0, 1) + x))};
  }
};

struct Gru {
  static constexpr std::int64_t gates = 3, states = 1;
  static Names activations() { return {"Sigmoid", "Tanh"}; }

  static std::vector<Formula> step(const Pass& p, const Tensor& x, const State& state) {
    const Tensor& h = state[0];
    const bool resets_last = p.n.node.flag("linear_before_reset");
    const std::int64_t at_once = resets_last ? 3 : 2;
    const Tensor past = p.n.compute(p.recur(h, 0, at_once) + p.gate(p.bias(1), 0, at_once));
    const Formula update = p.activate(0, p.gate(x, 0) + p.gate(past, 0));
    const Formula reset = p.activate(0, p.gate(x, 1) + p.gate(past, 1));
    const Formula recalled = resets_last
                                 ? reset * p.gate(past, 2)
                                 : p.recur(p.n.compute(reset * h), 2, 1) + p.gate(p.bias(1), 2);
    return {(1 - update) * p.activate(1, p.gate(x, 2) + recalled) + update * h};
  }
};

struct Lstm {
  static constexpr std::int64_t gates = 4, states = 2;
  static Names activations() { return {"Sigmoid", "Tanh", "Tanh"}; }

  static std::vector<Formula> step(const Pass& p, const Tensor& x, const State& state) {
    const Tensor sums = p.n.compute(p.recur(state[0], 0, 4) + x);
    const auto open = [&](std::int64_t gate, const Formula& cell) {
      const Formula sum = p.gate(sums, gate);
      if (!p.n.node.has_input(7)) return p.activate(0, sum);
      return p.activate(0, sum + p.gate(p.parameter(7, {3 * state[0].shape[1]}), gate) * cell);
    };
    const Formula cell =
        open(2, state[1]) * state[1] + open(0, state[1]) * p.activate(1, p.gate(sums, 3));
    return {open(1, cell) * p.unclipped(2, cell), cell};
  }
};

/// Returns the outputs of each time, and leaves the last state.
template <class Cell>
std::vector<Tensor> unroll(const Pass& p, const Tensor& x, bool backwards, State& state) {
  Lowering& n = p.n;
  Builder& builder = n.builder;
  const auto [times, batch, width] =
      std::array{x.shape[0], x.shape[1], Cell::gates * n.inputs[2].shape[2]};
  const Tensor bias =
      std::is_same_v<Cell, Gru> ? p.bias(0) : builder.store(p.bias(0) + p.bias(1), DType::float32);
  const Tensor fed = n.compute(
      multiply_matrices(builder, x, p.parameter(1, {width, x.shape[2]}).transposed(), n.storage()) +
      bias);
  std::vector<Tensor> outputs(times);
  for (std::int64_t i = 0; i < times; ++i) {
    const std::int64_t time = backwards ? times - 1 - i : i;
    std::vector<Formula> next =
        Cell::step(p, builder.reshape(fed.sliced(0, time, 1), {batch, width}), state);
    std::optional<Formula> running;
    if (n.node.has_input(4))
      running = less(static_cast<double>(time), builder.reshape(n.inputs[4], {batch, 1}));
    // A cell adds up over time, so it stays in float32.
    for (std::size_t k = 0; k < state.size(); ++k) {
      state[k] = builder.store(running ? where(*running, next[k], state[k]) : next[k],
                               k == 0 ? n.storage() : DType::float32, row_major(2));
    }
    outputs[time] = running ? n.compute(where(*running, state[0], 0)) : state[0];
  }
  return outputs;
}

Tensor stack(Builder& builder, std::vector<Tensor> parts, std::size_t axis) {
  for (Tensor& part : parts)
    part = builder.reshape(
        part, joined(joined(part_of(part.shape, 0, axis), {1}), part_of(part.shape, axis)));
  return builder.join(parts, axis, parts[0].dtype);
}

template <class Cell>
Tensor recurrent(Lowering& n) {
  require_rank(n.inputs[0], 3, 3);
  require_rank(n.inputs[2], 3, 3);
  const bool batch_first = n.node.flag("layout");
  const Tensor x = batch_first ? n.inputs[0].permuted({1, 0, 2}) : n.inputs[0];
  if (x.shape[0] == 0) refuse("its sequence is empty");
  const std::string way = n.node.text("direction", "forward");
  std::vector<Tensor> sequences;
  std::vector<std::vector<Tensor>> finals(Cell::states);
  for (std::int64_t direction = 0; direction < (way == "bidirectional" ? 2 : 1); ++direction) {
    const Pass pass(n, direction, Cell::gates, Cell::activations());
    State state;
    for (std::size_t k = 0; k < finals.size(); ++k)
      state.push_back(pass.parameter(5 + k, {x.shape[1], n.inputs[2].shape[2]}));
    sequences.push_back(
        stack(n.builder, unroll<Cell>(pass, x, direction == 1 || way == "reverse", state), 0));
    for (std::size_t k = 0; k < finals.size(); ++k) finals[k].push_back(state[k]);
  }
  for (const std::vector<Tensor>& states : finals)
    n.more.push_back(stack(n.builder, states, batch_first ? 1 : 0));
  const Tensor y = stack(n.builder, sequences, 2);
  return batch_first ? y.permuted({1, 0, 2, 3}) : y.permuted({0, 2, 1, 3});
}

std::string check_recurrent(const Graph&, const Node& node) {
  if (node.flag("input_forget")) return "input_forget is not supported";
  for (const std::string& name : node.attribute("activations", Names{})) {
    if (!activation_named(name))
      return "the activation " + detail::quote(name) + " is not supported";
  }
  return {};
}

}  // namespace

std::vector<Operator> recurrent_operators() {
  const auto usual_and = [](std::vector<std::string_view> more) {
    more.insert(more.end(), {"activations", "clip", "direction", "hidden_size", "layout"});
    return more;
  };
  const Traits traits{.outputs = 3,
                      .check = check_recurrent,
                      .limits = "Sigmoid, Tanh and Relu; no `input_forget`; unrolled over time"};
  Traits plain = traits;
  plain.limits = "Sigmoid, Tanh and Relu; unrolled over time";
  return {
      {"GRU", 7, Takes::floats, usual_and({"linear_before_reset"}), recurrent<Gru>, plain},
      {"LSTM", 7, Takes::floats, usual_and({"input_forget"}), recurrent<Lstm>, traits},
      {"RNN", 7, Takes::floats, usual_and({}), recurrent<Rnn>, plain},
  };
}

}  // namespace tensorbus::provider
