#include "planner/plan.hpp"

#include <cstring>
#include <utility>

#include "planner/host_math.hpp"
#include "tensor/text.hpp"

namespace tensorbus::provider {

using detail::concat;

const Epilogue* Step::epilogue() const {
  if (const auto* convolution = std::get_if<Convolution>(&work)) return &convolution->epilogue;
  if (const auto* product = std::get_if<MatMul>(&work)) return &product->epilogue;
  return nullptr;
}

Epilogue* Step::epilogue() { return const_cast<Epilogue*>(std::as_const(*this).epilogue()); }

Step Step::epilogue_step() const {
  std::vector<Tensor> operands{output};
  operands.insert(operands.end(), inputs.begin() + 2, inputs.end());
  std::vector<Link> chain(operands.size() - 1, {Op::add});
  if (epilogue()->relu) chain.push_back({Op::relu});
  return {Elementwise{chain}, operands, output, name};
}

std::vector<std::byte> Buffer::pack() const {
  const auto& [source, from, to, scale] = packing;
  std::vector<std::byte> packed(bytes);
  if (scale) {
    Tensor factors{-1, DType::float32, to.shape, Dims(to.rank())};
    factors.strides[0] = 1;
    evaluate_chain(std::array{Link{Op::multiply}}, {from, factors},
                   std::array{source->bytes.data(), scale->bytes.data()}, to, packed.data());
  } else if (from.dtype != to.dtype) {
    evaluate_chain({}, {from}, std::array{source->bytes.data()}, to, packed.data());
  } else {
    const std::size_t size = size_of(to.dtype);
    for_each_element(std::array{from, to}, [&](const Dims& indices) {
      std::memcpy(&packed[indices[1] * size], &packing.source->bytes[indices[0] * size], size);
    });
  }
  return packed;
}

std::uint64_t Buffer::packed_id() const {
  return std::hash<std::string>{}(concat(packing.source->id, to_string(packing.from),
                                         to_string(packing.to), bytes, '*',
                                         packing.scale ? packing.scale->id : 0));
}

std::string to_string(const Tensor& view) {
  return concat(name_of(view.dtype), to_string(view.shape), to_string(view.strides), '+',
                view.offset, ';');
}

std::string to_string(const Step& step) {
  constexpr std::array kinds{"Elementwise", "Convolution", "MatMul", "Pool", "Reduce"};
  std::string text = kinds.at(step.work.index());
  if (const Epilogue* epilogue = step.epilogue()) {
    if (epilogue->bias) text += "+bias";
    if (epilogue->residual) text += "+residual";
    if (epilogue->relu) text += "+relu";
  } else if (const auto* elementwise = std::get_if<Elementwise>(&step.work)) {
    text = elementwise->chain.empty() ? "Copy" : concat(text, '*', elementwise->chain.size());
  }
  return concat(text, ' ', name_of(step.output.dtype), to_string(step.output.shape), " (",
                step.name, ')');
}

}  // namespace tensorbus::provider
