// Each row of the input is made whole, while it is in the cache: the frame's rows are blended as
// bytes, whatever their channels, then that row's columns, and the result is scaled and stored.

#include <algorithm>
#include <atomic>
#include <functional>
#include <memory>
#include <span>
#include <utility>

#include "tensor/copy_threads.hpp"
#include "vision/host.hpp"
#include "vision/sampling.hpp"

namespace tensorbus::vision {
namespace {

/// The part of an axis of the input that shows the frame, and the frame's pixels under it.
struct Span {
  Span(const TensorbusAxisMap& map, TensorbusFilter filter)
      : begin(std::max(0, map.target_begin)),
        end(std::min(map.input_size, map.target_begin + map.target_size)),
        source_begin(map.source_begin + window_at(map, filter, begin).first),
        source_end(map.source_begin + window_at(map, filter, end - 1).end()),
        most_taps(
            filter == TENSORBUS_ANTIALIAS
                ? std::min(map.source_size, std::max(2, 2 * map.source_size / map.target_size + 1))
                : 2) {}

  int begin, end, source_begin, source_end, most_taps;
};

/// How rows of pixels are read: where they lie if their channels are side by side, else decoded.
struct RowSource {
  RowSource(const TensorbusFrame& frame, const TensorbusAxisMap& map, const Span& columns) {
    const auto [lowest, highest] =
        std::minmax({frame.planes[0].data, frame.planes[1].data, frame.planes[2].data});
    const std::int64_t column = frame.planes[0].column;
    is_decoded = frame.is_yuv || column < 1 || column > 4 || highest - lowest > 2;
    x = is_decoded ? columns.source_begin & ~1 : columns.source_begin;
    // A few pixels more, where there are any, let the last columns be read with wide loads too.
    width = std::min(columns.source_end + 2, map.source_begin + map.source_size) - x;
    if (!is_decoded) {
      step = static_cast<int>(column);
      in_place = {lowest, frame.planes[0].row, column};
      for (int i = 0; i < 3; ++i) channel_at[i] = static_cast<int>(frame.planes[i].data - lowest);
    }
    bytes = (width - 1) * step + std::ranges::max(channel_at) + 1;
  }

  bool is_decoded;
  int x, width, bytes;
  int step = 3;
  std::array<int, 3> channel_at{0, 1, 2};
  TensorbusPlane in_place{};
};

class ColumnTable {
 public:
  ColumnTaps for_job(const TensorbusPreprocess& job, const Span& span, const RowSource& source) {
    const TensorbusAxisMap& map = job.x;
    const int origin = source.x - map.source_begin;
    const Key key{map.source_size, map.target_begin, map.target_size, map.input_size,
                  job.filter,      origin,           source.step};
    const int groups = (span.end - span.begin + column_group - 1) / column_group;
    if (key != key_) {
      key_ = {};  // In case there is no memory for the new table.
      taps_ = 1;
      for (int x = span.begin; x < span.end; ++x) {
        taps_ = std::max(taps_, window_at(map, job.filter, x).count);
      }
      starts_.assign(std::size_t{column_group} * groups, 0);
      weights_.assign(starts_.size() * taps_, 0);
      for (int i = 0; i < span.end - span.begin; ++i) {
        const Window window = window_at(map, job.filter, span.begin + i);
        starts_[i] = (window.first - origin) * source.step;
        float* weights = &weights_[i / column_group * taps_ * column_group + i % column_group];
        for (int tap = 0; tap < window.count; ++tap) {
          weights[tap * column_group] = window.weight(tap);
        }
      }
      const auto spare = starts_.begin() + (span.end - span.begin);
      std::fill(spare, starts_.end(), spare[-1]);
      key_ = key;
    }
    return {starts_.data(), weights_.data(), groups, taps_, source.step};
  }

 private:
  using Key = std::array<int, 7>;
  Key key_{};
  int taps_ = 0;
  std::vector<int> starts_;
  std::vector<float> weights_;
};

struct Plan {
  /// What sampling a row costs, in bytes of a row that is blended whole.
  int sampling_cost() const { return 5 * (columns.end - columns.begin); }
  bool is_sparse() const {
    return kernels.sample && taps.taps <= 2 && source.bytes > sampling_cost();
  }

  const TensorbusPreprocess& job;
  const RowKernels& kernels;
  Span columns, rows;
  RowSource source;
  ColumnTaps taps;
};

/// Room for `count` values that starts on a cache line. It only grows.
template <class T>
T* room_in(std::vector<T>& memory, std::size_t count) {
  constexpr std::size_t line = 64;
  if (memory.size() < count + line) memory.resize(count + line);
  void* start = memory.data();
  std::size_t room = memory.size() * sizeof(T);
  return static_cast<T*>(std::align(line, count * sizeof(T), start, room));
}

/// One thread's scratch rows.
class RowMaker {
 public:
  void prepare(const Plan& plan) {
    plan_ = &plan;
    const auto most_taps = static_cast<std::size_t>(plan.rows.most_taps);
    rows_.resize(most_taps);
    weights_.resize(most_taps);
    decoded_rows_.assign(most_taps, -1);
    decoded_pitch_ = 3 * (std::size_t{column_group} + plan.source.width);
    if (plan.source.is_decoded) decoded_ = room_in(bytes_, most_taps * decoded_pitch_);
    // Taps of weight 0 reach past the row, and must find finite numbers there.
    blended_ = room_in(floats_[0], plan.source.bytes + (plan.taps.taps + 1) * std::size_t{4});
    const std::size_t width = plan.job.x.input_size;
    interleaved_ = room_in(floats_[1], 3 * width);
    for (int i = 0; i < 3; ++i) planes_[i] = room_in(floats_[2 + i], width + column_group);
  }

  void make(int y) {
    const auto& [job, kernels, columns, rows, source, taps] = *plan_;
    const bool shows_frame = y >= rows.begin && y < rows.end;
    if (shows_frame) {
      const Window window = window_at(job.y, job.filter, y);
      for (int tap = 0; tap < window.count; ++tap) {
        rows_[tap] = row_at(job.y.source_begin + window.first + tap);
        weights_[tap] = window.weight(tap);
      }
      const int advance =
          window_at(job.y, job.filter, std::min(y + 1, rows.end - 1)).end() - window.end();
      const RowTaps row_taps{rows_.data(), weights_.data(), window.count, source.bytes,
                             advance * source.in_place.row};
      const int left = columns.begin;
      const Planes shown{planes_[0] + left, planes_[1] + left, planes_[2] + left};
      if (plan_->is_sparse()) {
        kernels.sample(shown, row_taps, taps);
      } else {
        kernels.blend_rows(blended_, row_taps);
        kernels.blend_columns(shown, blended_, taps);
      }
    }
    for (float* plane : planes_) {
      std::fill(plane, plane + (shows_frame ? columns.begin : columns.end), job.pad);
      std::fill(plane + columns.end, plane + job.x.input_size, job.pad);
    }
    const auto [red, green, blue] = source.channel_at;
    store(y, {planes_[red], planes_[green], planes_[blue]});
  }

 private:
  const std::uint8_t* row_at(int y) {
    const RowSource& source = plan_->source;
    if (!source.is_decoded) return address_in(source.in_place, source.x, y);
    const std::size_t slot = y % decoded_rows_.size();
    std::uint8_t* row = decoded_ + slot * decoded_pitch_;
    if (std::exchange(decoded_rows_[slot], y) != y) {
      plan_->kernels.decode(row, plan_->job.frame, source.x, y, source.width);
    }
    return row;
  }

  void store(int y, Planes planes) const {
    const TensorbusPreprocess& job = plan_->job;
    const TensorbusArray& input = job.input;
    const int width = job.x.input_size;
    const auto [channel_stride, row_stride, column_stride] = input.strides;
    const auto address = [&](int channel) {
      const int bytes = input.element == TENSORBUS_FLOAT32 ? 4
                        : input.element == TENSORBUS_UINT8 ? 1
                                                           : 2;
      return static_cast<char*>(input.data) + (y * row_stride + channel * channel_stride) * bytes;
    };

    if (job.channels == 1) {
      const auto [red, green, blue] = planes;
      for (int x = 0; x < width; ++x) interleaved_[x] = luma(red[x], green[x], blue[x]);
      planes[0] = interleaved_;
    } else if (column_stride == 3 && std::abs(channel_stride) == 1) {
      const int first = channel_stride == 1 ? 0 : 2;
      const int last = 2 - first;
      const float gain[] = {job.gain[first], job.gain[1], job.gain[last]};
      const float bias[] = {job.bias[first], job.bias[1], job.bias[last]};
      plan_->kernels.interleave(interleaved_, {planes[first], planes[1], planes[last]}, width, gain,
                                bias);
      return plan_->kernels.store(address(first), input.element, interleaved_, 3 * width, 1, 0);
    }
    for (int channel = 0; channel < job.channels; ++channel) {
      const float gain = job.gain[channel];
      const float bias = job.bias[channel];
      if (column_stride == 1) {
        plan_->kernels.store(address(channel), input.element, planes[channel], width, gain, bias);
        continue;
      }
      for (int x = 0; x < width; ++x) {
        store_number(input, y * row_stride + channel * channel_stride + x * column_stride,
                     planes[channel][x] * gain + bias);
      }
    }
  }

  const Plan* plan_ = nullptr;
  std::vector<const std::uint8_t*> rows_;
  std::vector<float> weights_;
  std::vector<int> decoded_rows_;  // Which of the frame's rows each place of `decoded_` holds.
  std::vector<std::uint8_t> bytes_;
  std::array<std::vector<float>, 5> floats_;
  std::size_t decoded_pitch_ = 0;
  std::uint8_t* decoded_ = nullptr;
  float* blended_ = nullptr;
  float* interleaved_ = nullptr;
  Planes planes_{};
};

std::size_t threads_for(const Plan& plan, int asked) {
  // Some tens of microseconds of work, which is what it takes to wake a thread.
  constexpr std::int64_t worth_a_thread = 800'000;
  const int row =
      plan.is_sparse() && !plan.source.is_decoded ? plan.sampling_cost() : plan.source.bytes;
  const std::int64_t work =
      std::int64_t{plan.rows.end - plan.rows.begin} * plan.rows.most_taps * row +
      std::int64_t{plan.job.x.input_size} * plan.job.y.input_size * 8;
  const auto useful = static_cast<std::size_t>(work / worth_a_thread);
  return useful < 2 ? 1 : std::min(useful, asked > 0 ? asked : detail::copy_thread_limit());
}

}  // namespace

void preprocess_on_host(const TensorbusPreprocess& job, int threads, const RowKernels& kernels) {
  thread_local ColumnTable table;
  thread_local std::vector<RowMaker> all_makers;
  const Span columns(job.x, job.filter);
  const RowSource source(job.frame, job.x, columns);
  const Plan plan{
      job, kernels, columns, Span(job.y, job.filter), source, table.for_job(job, columns, source)};

  const std::size_t crew = threads_for(plan, threads);
  if (all_makers.size() < crew) all_makers.resize(crew);
  const std::span makers(all_makers.data(), crew);
  for (RowMaker& maker : makers) maker.prepare(plan);

  const int height = job.y.input_size;
  const int band = std::max(8, height / static_cast<int>(8 * crew));
  std::atomic<int> next{0};  // Relaxed: it only deals out bands.
  const auto work = [&](std::size_t part) {
    for (int top; (top = next.fetch_add(band, std::memory_order_relaxed)) < height;) {
      for (int y = top; y < std::min(top + band, height); ++y) makers[part].make(y);
    }
  };
  detail::share_among_threads(crew, crew, std::cref(work));
}

}  // namespace tensorbus::vision
