// Sets up the kernels of device/products.cuh.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "kernels/families.hpp"
#include "kernels/product.hpp"

namespace tensorbus::provider {
namespace {

using std::to_string;

Kernel few_rows_kernel(const Product& product, std::int64_t lanes) {
  const std::int64_t threads = std::max<std::int64_t>(lanes, 128);
  Writer writer(product.problem);
  product.write(writer, 1);
  product.write_weights(writer);
  writer.constants({{"rows", product.rows},
                    {"lanes", lanes},
                    {"turns", divide_up(product.depth, lanes * product.chunk())}});
  writer.flags({{"has_aligned_rows", !product.problem.is_bound(0)}});
  return {.name = "few rows, " + to_string(lanes) + " threads a column",
          .header = "products.cuh",
          .function = "few_rows",
          .members = writer.text(),
          .grid = {static_cast<unsigned>(divide_up(product.columns, threads / lanes)),
                   static_cast<unsigned>(product.batch), 1},
          .threads = static_cast<unsigned>(threads)};
}

std::int64_t depthwise_threads(const Product& product, int width, int pixels) {
  const std::int64_t breadth = product.problem.step.output.shape[3];
  return product.rows / breadth * divide_up(breadth, pixels) * (product.batch / width);
}

Kernel depthwise_kernel(const Product& product, int width, int pixels) {
  constexpr unsigned threads = 128;
  Writer writer(product.problem);
  product.write(writer, width);
  writer.constants({{"pixels", pixels}});
  writer.reader("weights", 1, {{{"k", {2, 3}}, {"channel", {0}}}, width});
  const std::int64_t blocks = divide_up(depthwise_threads(product, width, pixels), threads);
  return {
      .name = "depthwise, " + to_string(width) + " channels of " + to_string(pixels) + " pixels",
      .header = "products.cuh",
      .function = "depthwise",
      .members = writer.text(),
      .grid = {static_cast<unsigned>(blocks), 1, 1},
      .threads = threads,
      .extent = static_cast<unsigned>(product.rows)};
}

}  // namespace

Kernel plain_product_kernel(const Problem& problem) {
  constexpr unsigned threads = 128;
  const Product product(problem);
  Writer writer(problem);
  product.write(writer, 1);
  product.write_weights(writer);
  return {.name = "plain",
          .header = "products.cuh",
          .function = "plain_product",
          .members = writer.text(),
          .grid = {static_cast<unsigned>(divide_up(problem.step.output.count(), threads)), 1, 1},
          .threads = threads,
          .extent = static_cast<unsigned>(product.rows)};
}

std::vector<Kernel> few_rows_kernels(const Problem& problem, const Target& target) {
  const Product product(problem);
  if (product.rows > most_few_rows || !product.is_pointwise() || product.batch > most_blocks_deep)
    return {};
  const std::int64_t fewest = ceil_power(product.rows);
  const std::int64_t chunks = product.depth / product.chunk();
  auto lanes = std::clamp<std::int64_t>(ceil_power(chunks), fewest, 32);
  const std::int64_t busy = std::int64_t{target.processors} * 512;
  while (lanes < 256 && chunks > 4 * lanes && product.batch * product.columns * lanes < busy)
    lanes *= 2;
  std::vector<Kernel> kernels{few_rows_kernel(product, lanes)};
  if (chunks > 2 * lanes && lanes < 256) kernels.push_back(few_rows_kernel(product, 2 * lanes));
  return kernels;
}

std::vector<Kernel> depthwise_kernels(const Problem& problem, const Target& target) {
  const Product product(problem);
  if (product.convolution == nullptr || product.channels != 1 || product.columns != 1) return {};
  const Window& window = product.convolution->window;
  const int widest =
      width_dividing(std::gcd(product.batch, std::gcd(product.left.line, problem.tensor(0).offset)),
                     static_cast<int>(vector_alignment / size_of(product.dtype)));

  struct Shape {
    int width, pixels;
  };
  std::vector<Shape> shapes;
  for (const auto& [width, pixels] : {Shape{8, 4}, {4, 4}, {8, 2}, {4, 2}, {4, 1}, {2, 1}}) {
    const Shape shape{std::min(width, widest), pixels};
    const std::int64_t span =
        (pixels - 1) * window.stride[1] + (window.size[1] - 1) * window.dilation[1] + 1;
    const bool is_new = std::ranges::none_of(shapes, [&](const Shape& other) {
      return other.width == shape.width && other.pixels == pixels;
    });
    if (is_new && span <= 80 && window.size[1] <= 32 && pixels <= problem.step.output.shape[3])
      shapes.push_back(shape);
  }
  // More work in a thread saves loads, until too few threads are left to hide their latency.
  std::ranges::stable_sort(shapes, {}, [&](const Shape& shape) {
    const auto threads = static_cast<double>(depthwise_threads(product, shape.width, shape.pixels));
    return std::fabs(std::log(threads / (target.processors * 384)));
  });
  std::vector<Kernel> kernels;
  kernels.reserve(shapes.size());
  for (const auto& [width, pixels] : shapes)
    kernels.push_back(depthwise_kernel(product, width, pixels));
  return kernels;
}

}  // namespace tensorbus::provider
