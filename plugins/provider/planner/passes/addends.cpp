#include <algorithm>
#include <cmath>
#include <utility>

#include "planner/passes.hpp"
#include "planner/passes/rewriting.hpp"

namespace tensorbus::provider {
namespace {

class Absorber {
 public:
  Absorber(Builder& builder, Step& product)
      : builder_(builder),
        product_(product),
        channel_axis_(is<Convolution>(product) ? 1 : product.output.rank() - 1) {}

  /// Takes on `result op other`.
  bool absorb(Op op, const Formula& other) {
    if (op == Op::multiply || op == Op::divide) return scale(op, other);
    if (op != Op::add && op != Op::subtract) return false;
    // Attention's mask must stay where it is.
    if (!is<Convolution>(product_) && !has_weights()) return false;
    if (const std::optional<Formula> shift = per_channel(other)) {
      set_bias(apply(op, addends().bias ? bias() : 0.0, *shift));
      return true;
    }
    if (op != Op::add || addends().residual || other.op() != Op::input) return false;
    product_.inputs.push_back(other.tensor());
    addends().residual = true;
    return is_arranged(builder_, product_, product_.inputs.size() - 1);
  }

 private:
  Addends& addends() { return *product_.addends(); }
  Formula bias() const { return product_.inputs[2].without_repeats(); }

  bool has_weights() const {
    const auto* product = std::get_if<MatMul>(&product_.work);
    return builder_.is_constant(product_.inputs[1]) && (product == nullptr || product->batch == 1);
  }

  /// If it is a constant that varies along nothing but the channels.
  std::optional<Formula> per_channel(const Formula& operand) const {
    if (operand.number()) return operand;
    if (operand.op() != Op::input || !builder_.is_constant(operand.tensor())) return std::nullopt;
    Tensor distinct = operand.tensor().without_repeats();
    if (distinct.count() != distinct.shape[channel_axis_]) return std::nullopt;
    return distinct;
  }

  /// Biases stay unrounded while they gather scales and shifts.
  void set_bias(const Formula& value) {
    if (!std::exchange(addends().bias, true)) product_.inputs.emplace(product_.inputs.begin() + 2);
    product_.inputs[2] = builder_.store(value, DType::float32).broadcast_to(product_.output.shape);
  }

  bool scale(Op op, const Formula& other) {
    const std::optional<Formula> factors = per_channel(other);
    if (!factors || addends().residual) return false;
    const std::vector<double> values =
        builder_.read_reals(builder_.store(apply(op, 1.0, *factors), DType::float32));
    // Weights that grew too large for a narrow type would turn every result into NaN.
    if (!std::ranges::all_of(values, [](double value) { return std::abs(value) < 1024; }))
      return false;
    if (auto* product = std::get_if<MatMul>(&product_.work);
        product != nullptr && values.size() == 1) {
      product->alpha *= static_cast<float>(values[0]);
    } else if (has_weights()) {
      Tensor& weights = product_.inputs[1];
      Dims shape(weights.rank(), 1);
      shape[is<Convolution>(product_) ? 0 : 1] = std::ssize(values);
      weights = builder_.store(weights * builder_.reals(DType::float32, shape, values),
                               DType::float32, weights.order());
    } else {
      return false;
    }
    if (addends().bias) set_bias(apply(op, bias(), *factors));
    return true;
  }

  Builder& builder_;
  Step& product_;
  std::size_t channel_axis_;
};

}  // namespace

void absorb_addends(Builder& builder) {
  merge_readers(builder, [&](Step& product, const Step& reader) {
    const Formula value = value_of(reader);
    if (product.addends() == nullptr || !reader.output.is_laid_out_like(product.output) ||
        operand_count(value.op()) != 2 || reader.epilogue.size() != 3) {
      return false;
    }
    const auto is_result = [&](const Formula& operand) {
      return operand.op() == Op::input && operand.tensor().buffer == product.output.buffer;
    };
    const std::size_t side = is_result(value.operand(0)) ? 0 : 1;
    const bool commutes = value.op() == Op::add || value.op() == Op::multiply;
    if (!is_result(value.operand(side)) || is_result(value.operand(1 - side)) ||
        (side == 1 && !commutes))
      return false;
    product.output.buffer = reader.output.buffer;
    return Absorber(builder, product).absorb(value.op(), value.operand(1 - side));
  });
}

}  // namespace tensorbus::provider
