#include <cmath>

#include "plans.hpp"

namespace tensorbus::provider {
namespace {

using enum DType;

Sample& start(std::vector<Sample>& samples, const char* name) {
  return samples.emplace_back(Sample{name});
}

/// Each operation that takes this type, summed with a weight of its own.
void all_formulas(Sample& sample, DType dtype, Op first, Op last) {
  Step& step = sample.plan.steps.emplace_back();
  step.inputs = {sample.tensor(dtype, {37}), sample.tensor(dtype, {37})};
  step.output = sample.tensor(dtype, {37});
  Expression& terms = step.epilogue;
  const int x = add_input(terms, step, 0);
  const int y = add_input(terms, step, 1);
  const DType held = held_as(dtype);
  const int less = add(terms, Op::less, boolean, {x, y});
  int sum = add(terms, Op::select, held, {less, x, y});
  for (Op op = first; op <= last; op = static_cast<Op>(static_cast<int>(op) + 1)) {
    const int value = add(terms, op, held, {x, y});
    const int is_number = add(terms, Op::equal, boolean, {value, value});
    sum = add(terms, Op::add, held, {sum, add(terms, Op::select, held, {is_number, value, y})});
  }
}

void reduction(Sample& sample, Reduction how, const Tensor& input, const Dims& shape) {
  Step step{.inputs = {input}, .output = sample.tensor(input.dtype, shape)};
  Expression source;
  add_input(source, step, 0);
  step.work = Reduce{how, source};
  sample.plan.steps = {step};
}

/// Of the sum of two inputs, and then scaled.
void normalization(Sample& sample, Norm norm, const Tensor& input, const Dims& axes) {
  const Tensor row = sample.tensor(input.dtype, {input.shape.back()}).broadcast_to(input.shape);
  Step step{.inputs = {input, row, row},
            .output = sample.tensor(input.dtype, input.shape, input.order())};
  Expression source;
  add(source, Op::add, float32, {add_input(source, step, 0), add_input(source, step, 1)});
  step.work = Normalize{norm, axes, 1e-3F, source};
  Expression& terms = step.epilogue;
  // Large, so that the small values of a softmax count.
  terms = {{Op::result, float32},
           {.op = Op::literal, .type = float32, .real = norm == Norm::softmax ? 64 : 1.5}};
  add(terms, Op::multiply, float32,
      {add(terms, Op::multiply, float32, {0, 1}), add_input(terms, step, 2)});
  sample.plan.steps = {step};
}

void matrix_product(Sample& sample, const Tensor& a, std::int64_t n, Place weights, Place output) {
  const Dims out{a.shape[0], a.shape[1], n};
  sample.plan.steps = {
      {.work = MatMul{out[0], out[1], n, a.shape[2], 0.25F, {true, false}},
       .inputs = {a, sample.tensor(a.dtype, {out[0], n, a.shape[2]}, {}, weights),
                  sample.tensor(a.dtype, {n}, {}, Place::constant).broadcast_to(out)},
       .output = sample.tensor(a.dtype, out, {}, output),
       .epilogue = {{Op::result, float32}, {Op::gelu, float32, {0}}}}};
}

/// Heads lie side by side in each token, as they do after a linear layer.
Step& attention(Sample& sample, DType dtype, const Dims& shape, std::int64_t keys) {
  const Dims order{0, 2, 1, 3};
  const Dims of_keys{shape[0], shape[1], keys, shape[3]};
  return sample.plan.steps.emplace_back(
      Step{.work = Attention{0.7F},
           .inputs = {sample.tensor(dtype, shape, order), sample.tensor(dtype, of_keys, order),
                      sample.tensor(dtype, of_keys, order, Place::arena, shape[3] + 16)},
           .output = sample.tensor(dtype, shape, order)});
}

}  // namespace

std::vector<Sample> glue_samples() {
  std::vector<Sample> all;
  all_formulas(start(all, "FloatFormulas"), float32, Op::divide, Op::gelu_tanh);
  all_formulas(start(all, "DoubleFormulas"), float64, Op::divide, Op::gelu_tanh);
  all_formulas(start(all, "IntegerFormulas"), int64, Op::quotient, Op::bit_xor);
  all_formulas(start(all, "ByteFormulas"), uint8, Op::add, Op::relu);

  Sample* s = &start(all, "PlanesIntoPaddedPixels");
  Step step{.inputs = {s->tensor(uint8, {2, 3, 9, 7}, {}, Place::input)},
            .output = s->image(float16, {2, 4, 9, 7}).sliced(1, 0, 3)};
  add_input(step.epilogue, step, 0);
  s->plan.steps = {step};

  s = &start(all, "VectorsInTheCallersMemory");
  const Dims shape{5, 6, 32};
  step = {.inputs = {s->tensor(float16, shape, {}, Place::input).sliced(1, 5, 6, -1),
                     s->tensor(bfloat16, {32, 6, 5}).permuted({2, 1, 0}),
                     s->tensor(boolean, {6, 1}).broadcast_to(shape)},
          .output = s->tensor(float32, shape, {}, Place::output)};
  add(step.epilogue, Op::select, float32,
      {add_input(step.epilogue, step, 2), add_input(step.epilogue, step, 0),
       add_input(step.epilogue, step, 1)});
  s->plan.steps = {step};

  s = &start(all, "Gather");
  const Tensor table = s->tensor(float16, {9, 8}).sliced(0, 4, 1).broadcast_to({11, 8});
  step = {.inputs = {table, s->tensor(int32, {11, 1}).broadcast_to({11, 8})},
          .output = s->tensor(float16, {11, 8})};
  step.epilogue = {{.op = Op::input, .type = int32, .integer = 1},
                   {.op = Op::literal, .type = int32, .integer = 8},
                   {Op::multiply, int32, {0, 1}},
                   {Op::fetch, float16, {2}, 0}};
  s->plan.steps = {step};

  s = &start(all, "MaxPool");
  s->plan.steps = {{Pool{Reduction::max, {{3, 3}, {2, 2}, {1, 1}, {1, 1}, {1, 1}}},
                    {s->image(float16, {2, 16, 9, 8})},
                    s->image(float16, {2, 16, 5, 4}, 32)}};
  s = &start(all, "AveragePoolPastThePadding");
  s->plan.steps = {{Pool{Reduction::mean, {{2, 3}, {2, 2}, {2, 1}, {1, 0}, {0, 1}}, true},
                    {s->tensor(float32, {1, 3, 7, 7})},
                    s->tensor(float32, {1, 3, 4, 4}),
                    swish()}};

  s = &start(all, "MeanAcrossPixels");
  reduction(*s, Reduction::mean, s->image(float16, {2, 24, 13, 11}), {2, 24, 1, 1});
  s = &start(all, "MaxOfEverythingInParts");
  reduction(*s, Reduction::max, s->tensor(float32, {3, 10007}), {1, 1});
  s = &start(all, "SumAcrossInParts");
  reduction(*s, Reduction::sum, s->tensor(int64, {5001, 6}), {1, 6});
  s = &start(all, "MinOfShortRows");
  reduction(*s, Reduction::min, s->tensor(int32, {7, 5, 3}), {7, 5, 1});

  s = &start(all, "LayerNorm");
  normalization(*s, Norm::standard, s->tensor(float16, {5, 776}), {1});
  s = &start(all, "GroupNorm");
  normalization(*s, Norm::standard, s->tensor(float32, {2, 3, 4, 150}, {0, 3, 1, 2}), {2, 3});
  s = &start(all, "RmsOfRowsTooLongToKeep");
  normalization(*s, Norm::rms, s->tensor(float32, {2, 33001}), {1});
  s = &start(all, "SoftmaxAcross");
  normalization(*s, Norm::softmax, s->tensor(bfloat16, {3, 17, 12}), {1});
  s = &start(all, "LogSoftmax");
  normalization(*s, Norm::log_softmax, s->tensor(float32, {9, 1000}, {}, Place::input), {1});
  return all;
}

std::vector<Sample> product_samples() {
  std::vector<Sample> all;
  const auto convolve = [&](const char* name, DType dtype, const Dims& images, std::int64_t pitch,
                            const Filters& filters) {
    Sample& sample = start(all, name);
    sample.plan.steps = {convolution(sample, sample.image(dtype, images, pitch), filters)};
  };
  convolve("DeepConvolution", float16, {2, 136, 5, 4}, 160,
           {.count = 40, .size = 3, .output_pitch = 56});
  convolve("Stem", float16, {1, 4, 23, 18}, 0, {.count = 18, .size = 7, .stride = 2});
  convolve("Pointwise", bfloat16, {1, 24, 13, 11}, 0, {.count = 136});
  convolve("GroupsInTf32", float32, {1, 24, 9, 7}, 0,
           {.count = 21, .size = 3, .dilation = 2, .groups = 3});
  convolve("Depthwise", float16, {2, 24, 9, 11}, 40,
           {.count = 24, .size = 5, .stride = 2, .groups = 24});
  convolve("LargeDepthwise", float32, {1, 6, 8, 7}, 0, {.count = 6, .size = 7, .groups = 6});
  convolve("ChannelMultiplier", float32, {1, 3, 6, 5}, 0, {.count = 6, .size = 3, .groups = 3});
  convolve("Squeeze", float16, {3, 72, 1, 1}, 0, {.count = 20});

  Sample* s = &start(all, "BatchesOfMatrices");
  matrix_product(*s, s->tensor(float16, {3, 19, 70}), 21, Place::arena, Place::arena);
  s = &start(all, "OneRowOfTheCaller");
  matrix_product(*s, s->tensor(float32, {1, 1, 2500}, {}, Place::input), 10, Place::constant,
                 Place::output);
  s->plan.steps[0].inputs[1] = s->tensor(float16, {1, 10, 2500}, {}, Place::constant);
  return all;
}

std::vector<Sample> attention_samples() {
  std::vector<Sample> all;
  attention(start(all, "Attention"), float16, {1, 2, 37, 64}, 150);
  attention(start(all, "AttentionInFloat32"), float32, {2, 1, 5, 8}, 33);
  for (const bool zeroes : {true, false}) {
    Sample& sample = start(all, zeroes ? "HiddenRowsGiveZeros" : "HiddenRowsGiveNan");
    Step& step = attention(sample, zeroes ? bfloat16 : float16, {2, 2, 18, zeroes ? 24 : 128}, 70);
    step.work = Attention{0.3F, true, zeroes};
    const Tensor mask = sample.tensor(float32, {18, 70}, {}, Place::input);
    // All of row 0 is hidden, and of each further row a few keys fewer.
    for (std::int64_t i = 0; i < mask.count(); ++i) {
      if (i % 70 < 70 - i / 70 * 4) sample.set(mask, i, -HUGE_VAL);
    }
    step.inputs.push_back(mask.broadcast_to({2, 2, 18, 70}));
  }
  return all;
}

}  // namespace tensorbus::provider
