// Sets up the kernels of device/pointwise.cuh.
#include <algorithm>

#include "kernels/families.hpp"
#include "kernels/writer.hpp"

namespace tensorbus::provider {
namespace {

/// With less work than fills the GPU, time is latency, and short threads in small blocks cut that.
bool fills(const Target& target, std::int64_t threads) {
  return threads >= std::int64_t{target.processors} * 256;
}

int width_for(const Problem& problem, const Target& target, std::int64_t run) {
  // The colours of a pixel, which then are read plane by plane.
  if (run == 3) return 3;
  const Tensor& output = problem.step.output;
  int width =
      width_dividing(run, std::min<std::int64_t>(8, 16 / static_cast<int>(size_of(output.dtype))));
  while (width > 2 && !fills(target, 2 * output.count() / width)) width /= 2;
  return width;
}

Kernel kernel_of(const char* function, const Problem& problem, const Target& target, Writer& writer,
                 int width) {
  const Tensor& output = problem.step.output;
  writer.constants({{"width", width}});
  writer.epilogue(problem.step.epilogue, {{{"element", output.order()}}, width});
  const unsigned threads = fills(target, output.count() / width) ? 256 : 128;
  return {.name = function,
          .header = "pointwise.cuh",
          .function = function,
          .members = writer.text(),
          .grid = {static_cast<unsigned>(divide_up(output.count() / width, threads)), 1, 1},
          .threads = threads,
          .extent = static_cast<unsigned>(output.count())};
}

}  // namespace

Kernel elementwise_kernel(const Problem& problem, const Target& target) {
  const Tensor& output = problem.step.output;
  Writer writer(problem);
  const int width = width_for(problem, target, innermost_run(output, output.order()).size);
  return kernel_of("elementwise", problem, target, writer, width);
}

Kernel pool_kernel(const Problem& problem, const Target& target) {
  const auto& [reduction, window, counts_padding] = std::get<Pool>(problem.step.work);
  const Tensor& output = problem.step.output;
  const Dims& image = problem.step.inputs[0].shape;
  const Dims order = output.order();
  const bool is_channels_last = dense_strides(output.shape, order)[1] == 1;
  const int width = is_channels_last ? width_for(problem, target, output.shape[1]) : 1;

  Writer writer(problem);
  writer.constants({{"height", image[2]},
                    {"breadth", image[3]},
                    {"padded_height", image[2] + window.pad_after[0]},
                    {"padded_breadth", image[3] + window.pad_after[1]}});
  writer.window(window);
  writer.flags({{"takes_max", reduction == Reduction::max}, {"counts_padding", counts_padding}});
  constexpr std::array coordinates{"image", "channel", "y", "x"};
  for (std::size_t axis = 0; axis < coordinates.size(); ++axis) {
    Tensor counter{.shape = output.shape, .strides = Dims(4)};
    counter.strides[axis] = 1;
    writer.function(std::string("int ") + coordinates.at(axis) + "_of(unsigned element)",
                    offset_of(counter, {{{"element", order}}}));
  }
  writer.reader("pixel", 0, {{{"image", {0}}, {"y", {2}}, {"x", {3}}, {"channel", {1}}}, width});
  return kernel_of("pool", problem, target, writer, width);
}

}  // namespace tensorbus::provider
