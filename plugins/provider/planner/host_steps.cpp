#include "planner/host_steps.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "planner/host_math.hpp"

namespace tensorbus::provider {
namespace {

using Floats = std::vector<float>;

float dot(const float* a, const float* b, std::int64_t count) {
  std::array<float, 16> sums{};
  std::int64_t i = 0;
  for (; i + std::ssize(sums) <= count; i += std::ssize(sums)) {
    for (std::size_t lane = 0; lane < sums.size(); ++lane) sums[lane] += a[i + lane] * b[i + lane];
  }
  return std::inner_product(a + i, a + count, b + i, std::reduce(sums.begin(), sums.end()));
}

template <class T>
T combine(Reduction reduction, std::span<const T> values) {
  T result = values[0];
  for (const T value : values.subspan(1)) {
    if (reduction == Reduction::sum || reduction == Reduction::mean) {
      result += value;
    } else if (reduction == Reduction::product) {
      result *= value;
    } else if (std::isnan(value) ||
               (reduction == Reduction::max ? value > result : value < result)) {
      result = value;
    }
  }
  return reduction == Reduction::mean ? result / static_cast<T>(values.size()) : result;
}

void normalize(Norm norm, float epsilon, std::span<float> row) {
  const auto sum_of = [&](auto function) {
    return std::transform_reduce(row.begin(), row.end(), 0.0, std::plus{}, function);
  };
  const auto count = static_cast<double>(row.size());
  if (norm == Norm::standard || norm == Norm::rms) {
    const double mean = norm == Norm::rms ? 0 : sum_of([](double x) { return x; }) / count;
    const double variance = sum_of([&](double x) { return (x - mean) * (x - mean); }) / count;
    for (float& x : row) x = static_cast<float>((x - mean) / std::sqrt(variance + epsilon));
    return;
  }
  const double peak = combine<float>(Reduction::max, row);
  const double rest = sum_of([&](double x) { return x - peak == 0 ? 0 : std::exp(x - peak); }) +
                      static_cast<double>(std::ranges::count(row, peak) - 1);
  for (float& x : row) {
    x = static_cast<float>(norm == Norm::softmax ? std::exp(x - peak) / (1 + rest)
                                                 : x - peak - std::log1p(rest));
  }
}

/// Calls `visit(n, taps)` for each output pixel. A tap is a row and a column.
template <class Visit>
void for_each_window(const Window& window, const Dims& output, Visit visit) {
  std::vector<std::array<std::int64_t, 2>> taps(window.size[0] * window.size[1]);
  for (std::int64_t pixel = 0; pixel < output[0] * output[2] * output[3]; ++pixel) {
    const std::array at{pixel / output[3] % output[2], pixel % output[3]};
    for (std::int64_t tap = 0; tap < std::ssize(taps); ++tap) {
      const std::array within{tap / window.size[1], tap % window.size[1]};
      for (const int i : {0, 1})
        taps[tap][i] =
            at[i] * window.stride[i] - window.pad_before[i] + within[i] * window.dilation[i];
    }
    visit(pixel / output[3] / output[2], taps);
  }
}

/// The index of a pixel's first channel, or -1 outside the image.
std::int64_t pixel_at(const Dims& image, std::int64_t n, std::array<std::int64_t, 2> at) {
  const auto [y, x] = at;
  if (y < 0 || y >= image[2] || x < 0 || x >= image[3]) return -1;
  return ((n * image[2] + y) * image[3] + x) * image[1];
}

/// All the other axes, and then `axes`.
Dims with_innermost(const Dims& axes, std::size_t rank) {
  Dims order = row_major(rank);
  std::erase_if(order, [&](std::int64_t axis) { return std::ranges::count(axes, axis) > 0; });
  return joined(order, axes);
}

class Runner {
 public:
  Runner(const Step& step, std::span<std::byte* const> bases)
      : step_(step), output_{bases[step.output.buffer], step.output} {
    for (const Tensor& input : step.inputs) inputs_.push_back({bases[input.buffer], input});
  }

  void operator()(const Elementwise&) { evaluate(step_.epilogue, inputs_, output_); }

  void operator()(const Convolution& work) {
    const Dims& image = step_.inputs[0].shape;
    const Dims& shape = step_.output.shape;
    const std::int64_t depth = image[1] / work.groups;
    const Floats pixels = read(0, channels_last());
    const Floats filters = read(1, channels_last());
    Floats results;
    Floats patch(filters.size() / shape[1]);
    for_each_window(work.window, shape, [&](std::int64_t n, const auto& taps) {
      for (std::int64_t group = 0, filter = 0; group < work.groups; ++group) {
        std::ranges::fill(patch, 0);
        for (std::size_t tap = 0; tap < taps.size(); ++tap) {
          const std::int64_t at = pixel_at(image, n, taps[tap]);
          if (at >= 0) std::copy_n(&pixels[at + group * depth], depth, &patch[tap * depth]);
        }
        for (; filter < (group + 1) * shape[1] / work.groups; ++filter)
          results.push_back(dot(patch.data(), &filters[filter * patch.size()], std::ssize(patch)));
      }
    });
    finish(std::move(results), channels_last());
  }

  void operator()(const MatMul& work) {
    finish(products(read(0), read(1), work.m, work.n, work.k, work.alpha));
  }

  void operator()(const Pool& work) {
    const Dims& image = step_.inputs[0].shape;
    const Floats pixels = read(0, channels_last());
    Floats results;
    Floats values;
    for_each_window(work.window, step_.output.shape, [&](std::int64_t n, const auto& taps) {
      for (std::int64_t channel = 0; channel < image[1]; ++channel) {
        values.clear();
        for (const auto& tap : taps) {
          if (const std::int64_t at = pixel_at(image, n, tap); at >= 0) {
            values.push_back(pixels[at + channel]);
          } else if (work.counts_padding && tap[0] < image[2] + work.window.pad_after[0] &&
                     tap[1] < image[3] + work.window.pad_after[1]) {
            values.push_back(0);
          }
        }
        if (values.empty()) values.push_back(work.reduction == Reduction::max ? -INFINITY : 0);
        results.push_back(combine<float>(work.reduction, values));
      }
    });
    finish(std::move(results), channels_last());
  }

  void operator()(const Reduce& work) {
    is_float(work.source.back().type) ? reduce<double>(work) : reduce<std::int64_t>(work);
  }

  void operator()(const Normalize& work) {
    const Dims order = with_innermost(work.axes, step_.output.rank());
    Floats values = source<float>(work.source, order);
    std::size_t length = 1;
    for (const std::int64_t axis : work.axes) length *= step_.output.shape[axis];
    for (std::size_t start = 0; start < values.size(); start += length)
      normalize(work.norm, work.epsilon, {&values[start], length});
    finish(std::move(values), order);
  }

  void operator()(const Attention& work) {
    const std::int64_t m = step_.inputs[0].shape[2];
    const std::int64_t n = step_.inputs[1].shape[2];
    const std::int64_t d = step_.inputs[0].shape[3];
    Floats scores = products(read(0), read(1), m, n, d, work.scale);
    if (work.masked) std::ranges::transform(scores, read(3), scores.begin(), std::plus{});
    for (std::size_t start = 0; start < scores.size(); start += n) {
      const std::span row(&scores[start], n);
      const bool hidden = combine<float>(Reduction::max, row) == -INFINITY;
      normalize(Norm::softmax, 0, row);
      if (hidden && work.zeroes_hidden_rows) std::ranges::fill(row, 0);
    }
    finish(products(scores, read(2, {0, 1, 3, 2}), m, d, n, 1));
  }

 private:
  template <class T>
  static HostView view_of(const std::vector<T>& values, const Dims& shape, const Dims& order) {
    constexpr DType wide = std::is_integral_v<T> ? DType::int64 : DType::float64;
    return {reinterpret_cast<std::byte*>(const_cast<T*>(values.data())),
            {-1, std::is_same_v<T, float> ? DType::float32 : wide, shape,
             dense_strides(shape, order.empty() ? row_major(shape.size()) : order)}};
  }

  static Floats products(const Floats& a, const Floats& b, std::int64_t m, std::int64_t n,
                         std::int64_t k, float alpha) {
    Floats results(a.size() / k * n);
    for (std::int64_t i = 0; i < std::ssize(results); ++i)
      results[i] = alpha * dot(&a[i / n * k], &b[(i / n / m * n + i % n) * k], k);
    return results;
  }

  /// An empty `order` is row-major, here and below.
  Floats read(std::size_t i, const Dims& order = {}) const {
    Floats values(step_.inputs[i].count());
    copy_on_host(inputs_[i], view_of(values, step_.inputs[i].shape, order));
    return values;
  }

  template <class T>
  std::vector<T> source(const Expression& expression, const Dims& order) const {
    std::vector<T> values(step_.inputs[0].count());
    evaluate(expression, std::span(inputs_).first(step_.operand_count()),
             view_of(values, step_.inputs[0].shape, order));
    return values;
  }

  template <class T>
  void reduce(const Reduce& work) {
    Dims axes = row_major(step_.output.rank());
    std::erase_if(axes, [&](std::int64_t axis) { return step_.output.shape[axis] != 1; });
    const std::vector<T> values = source<T>(work.source, with_innermost(axes, step_.output.rank()));
    std::vector<T> results(step_.output.count());
    const std::size_t length = values.size() / results.size();
    for (std::size_t i = 0; i < results.size(); ++i)
      results[i] = combine<T>(work.reduction, {&values[i * length], length});
    finish(std::move(results));
  }

  /// Applies the addends and the epilogue.
  template <class T>
  void finish(std::vector<T> results, const Dims& order = {}) const {
    for (std::size_t i = 2; step_.addends() != nullptr && i < step_.operand_count(); ++i)
      std::ranges::transform(results, read(i, order), results.begin(), std::plus{});
    HostView made = view_of(results, step_.output.shape, order);
    if (step_.epilogue.empty()) return copy_on_host(made, output_);
    std::vector<T> held(results.size());
    std::vector<HostView> views = inputs_;
    std::fill_n(views.begin(), step_.operand_count(), made);  // unread, but of the right shape
    views.push_back(view_of(held, step_.output.shape, order));
    views.back().view.dtype = step_.result_type();
    copy_on_host(made, views.back());
    evaluate(step_.epilogue, views, output_);
  }

  const Step& step_;
  std::vector<HostView> inputs_;
  HostView output_;
};

}  // namespace

void run_on_host(const Step& step, std::span<std::byte* const> bases) {
  std::visit(Runner(step, bases), step.work);
}

}  // namespace tensorbus::provider
