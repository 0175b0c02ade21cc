#include "tensor/host_copy.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <tuple>

#include "tensor/copy_kernels.hpp"
#include "tensor/copy_plan.hpp"
#include "tensor/copy_threads.hpp"

namespace tensorbus::detail {
namespace {

/// A thread's share must take several times as long as waking it.
constexpr std::size_t contiguous_bytes_per_thread = std::size_t{1} << 20;
constexpr std::size_t strided_bytes_per_thread = std::size_t{512} << 10;
/// More parts than threads, so that one which starts late takes fewer.
constexpr std::size_t parts_per_thread = 8;

/// Calls `work(begin, end)` for ranges that together are [0, count).
template <class Work>
void in_ranges(std::size_t count, std::size_t threads_that_pay, const Work& work) {
  const std::size_t threads =
      threads_that_pay < 2 ? 1 : std::min(threads_that_pay, copy_thread_limit());
  if (threads == 1) return work(0, count);
  const std::size_t length = (count - 1) / (threads * parts_per_thread) + 1;
  const auto do_part = [&](std::size_t part) {
    work(part * length, std::min(count, (part + 1) * length));
  };
  share_among_threads((count - 1) / length + 1, threads, std::cref(do_part));
}

void copy_bytes(std::byte* to, const std::byte* from, std::size_t bytes) {
  in_ranges(bytes, bytes / contiguous_bytes_per_thread, [&](std::size_t begin, std::size_t end) {
    std::memcpy(to + begin, from + begin, end - begin);
  });
}

/// A strided copy as a numbered sequence of tiles.
class Tiling {
 public:
  explicit Tiling(const CopyPlan& plan)
      : whole_{plan.to, plan.from, static_cast<std::int64_t>(plan.run_bytes)} {
    // The columns are the destination's fastest axis, and the rows the source's if that is faster.
    const std::size_t columns = plan.rank() - 1;
    std::size_t rows = columns - 1;
    std::int64_t fastest = std::abs(plan.from_strides[columns]);
    for (std::size_t axis = 0; axis < columns; ++axis) {
      const std::int64_t stride = std::abs(plan.from_strides[axis]);
      if (stride > 0 && stride < fastest) std::tie(rows, fastest) = std::pair(axis, stride);
    }
    for (std::size_t axis = 0; axis < plan.rank(); ++axis) {
      CopyAxis& place = axis == columns ? whole_.columns
                        : axis == rows  ? whole_.rows
                                        : outer_[outer_rank_++];
      place = {plan.shape[axis], plan.to_strides[axis], plan.from_strides[axis]};
    }
    kernel_ = choose_kernel(whole_);
    down_ = (whole_.rows.extent - 1) / kernel_.rows + 1;
    across_ = (whole_.columns.extent - 1) / kernel_.columns + 1;
  }

  std::size_t count() const {
    std::int64_t tiles = down_ * across_;
    for (std::size_t axis = 0; axis < outer_rank_; ++axis) tiles *= outer_[axis].extent;
    return static_cast<std::size_t>(tiles);
  }

  void copy_tile(std::int64_t number) const {
    CopyTile tile = whole_;
    const auto advance = [&](const CopyAxis& axis, std::int64_t steps) {
      tile.to += steps * axis.to;
      tile.from += steps * axis.from;
    };
    const auto cut = [&](CopyAxis& axis, std::int64_t length, std::int64_t pieces) {
      const std::int64_t first = number % pieces * length;
      number /= pieces;
      advance(axis, first);
      axis.extent = std::min(length, axis.extent - first);
    };
    cut(tile.columns, kernel_.columns, across_);
    cut(tile.rows, kernel_.rows, down_);
    for (std::size_t axis = outer_rank_; axis-- > 0; number /= outer_[axis].extent) {
      advance(outer_[axis], number % outer_[axis].extent);
    }
    kernel_.copy(tile);
  }

 private:
  CopyTile whole_;
  CopyKernel kernel_{};
  std::int64_t down_ = 1;
  std::int64_t across_ = 1;
  std::size_t outer_rank_ = 0;
  std::array<CopyAxis, max_rank> outer_;
};

void copy_apart(const CopyPlan& plan, std::size_t bytes) {
  if (plan.rank() == 0) return copy_bytes(plan.to, plan.from, bytes);
  const Tiling tiling(plan);
  in_ranges(tiling.count(), bytes / strided_bytes_per_thread,
            [&](std::size_t begin, std::size_t end) {
              for (std::size_t tile = begin; tile < end; ++tile) {
                tiling.copy_tile(static_cast<std::int64_t>(tile));
              }
            });
}

}  // namespace

void copy_on_host(const TensorView& destination, const TensorView& source) {
  const std::size_t bytes = source.nbytes();
  if (bytes == 0) return;
  const CopyPlan plan(destination, source);
  if (!plan.may_overlap()) return copy_apart(plan, bytes);
  if (plan.is_idle()) return;
  if (plan.rank() == 0) {
    std::memmove(plan.to, plan.from, bytes);
    return;
  }
  const auto memory = std::make_unique_for_overwrite<std::byte[]>(bytes);
  const TensorView scratch(memory.get(), source.shape(), source.dtype());
  copy_apart({scratch, source}, bytes);
  copy_apart({destination, scratch}, bytes);
}

}  // namespace tensorbus::detail
