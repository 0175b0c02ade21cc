// The kernels of `vision`. Their arithmetic is the host's, from the headers of src/vision.
#pragma once

#include "teams.cuh"
#include "vision/candidates.hpp"
#include "vision/sampling.hpp"

namespace tensorbus::cuda {

using namespace vision;

constexpr int vision_threads = 256;
constexpr int suppression_threads = 1024;

/// As many of the input's columns as one block can feed, with a column of the frame to a thread.
/// They leave the last warp free.
__host__ __device__ inline int columns_per_block(const TensorbusAxisMap& x) {
  constexpr unsigned most = vision_threads - 32;
  const unsigned fed = (vision_threads - 2U) * x.target_size / x.source_size;
  return static_cast<int>(fed < 2 ? 1 : fed > most ? most : fed - 1);
}

/// Taps go in batches, whose loads are all in flight together.
template <class Read>
__device__ Colour blend(const Window& window, Read pixel_of_tap) {
  constexpr int batch = 6;
  Colour sum{};
  for (int first = 0; first < window.count; first += batch) {
    Rgb pixels[batch];
#pragma unroll
    for (int i = 0; i < batch; ++i)
      pixels[i] = first + i < window.count ? pixel_of_tap(first + i) : Rgb{};
#pragma unroll
    for (int i = 0; i < batch; ++i) sum.add(colour_of(pixels[i]), window.weight(first + i));
  }
  return sum;
}

__device__ inline Colour blend_rows(const TensorbusPreprocess& job, Window rows, int column) {
  const TensorbusFrame& frame = job.frame;
  const int x = job.x.source_begin + column;
  const int top = job.y.source_begin + rows.first;
  if (frame.is_yuv) return blend(rows, [&](int tap) { return rgb_at(frame, x, top + tap); });
  // Red, green and blue have the same strides.
  const TensorbusPlane* planes = frame.planes;
  const std::int64_t start = top * planes[0].row + x * planes[0].column;
  return blend(rows, [&](int tap) {
    const std::int64_t at = start + tap * planes[0].row;
    return Rgb{planes[0].data[at], planes[1].data[at], planes[2].data[at]};
  });
}

/// A block makes a piece of one row. It blends the frame's rows into shared memory, reading them in
/// order, and then blends those columns.
__global__ void __launch_bounds__(vision_threads)
    preprocess_kernel(const __grid_constant__ TensorbusKernel kernel) {
  __shared__ Colour blended[vision_threads];
  __shared__ Window rows;
  __shared__ int span_begin, span_end;
  const TensorbusPreprocess& job = kernel.preprocess;
  const int thread = Block::first();
  const int y = static_cast<int>(blockIdx.y);
  const int width = columns_per_block(job.x);
  const int begin = static_cast<int>(blockIdx.x) * width;
  const int end = smaller(begin + width, job.x.input_size);
  const int x = begin + thread;
  const int shown_begin = larger(begin, job.x.target_begin);
  const int shown_end = smaller(end, job.x.target_begin + job.x.target_size);

  Colour colour{job.pad, job.pad, job.pad};
  if (shown_begin < shown_end && is_shown(job.y, y)) {
    const bool is_mine = x >= shown_begin && x < shown_end;
    // A window costs more than blending a column does, so each is worked out once.
    Window columns{};
    if (is_mine) {
      columns = window_at(job.x, job.filter, x);
      if (x == shown_begin) span_begin = columns.first;
      if (x == shown_end - 1) span_end = columns.end();
      colour = {};
    }
    if (thread == vision_threads - 1) rows = window_at(job.y, job.filter, y);
    __syncthreads();
    for (int chunk = span_begin; chunk < span_end; chunk += vision_threads) {
      if (chunk + thread < span_end) blended[thread] = blend_rows(job, rows, chunk + thread);
      __syncthreads();
      const int last = smaller(columns.end(), chunk + vision_threads);
      for (int column = larger(columns.first, chunk); column < last; ++column) {
        colour.add(blended[column - chunk], columns.weight(column - columns.first));
      }
      __syncthreads();
    }
  }
  if (x >= end) return;

  const std::int64_t at = y * job.input.strides[1] + x * job.input.strides[2];
  const auto store = [&](int channel, float value) {
    store_number(job.input, at + channel * job.input.strides[0],
                 value * job.gain[channel] + job.bias[channel]);
  };
  if (job.channels == 1) return store(0, luma(colour.red, colour.green, colour.blue));
  store(0, colour.red);
  store(1, colour.green);
  store(2, colour.blue);
}

/// A block to a row. Each round finds the best of what ranks below the last round's.
__global__ void __launch_bounds__(vision_threads)
    top_k_kernel(const __grid_constant__ TensorbusKernel kernel) {
  const TensorbusTopK& job = kernel.top_k;
  const int index = static_cast<int>(blockIdx.x);
  if (index >= job.rows) return;
  const Row row = row_of(job.logits, index, job.classes);
  Rank found = best_of<Block>(row);
  const Softmax softmax = job.softmax ? softmax_of<Block>(row, score_of(found)) : Softmax{};
  for (int place = 0;;) {
    if (Block::first() == 0) store_ranked(job, index, place, found, softmax);
    if (++place == job.k) return;
    found = best_of<Block>(row, found);
  }
}

/// A thread to a pixel of the mask.
__global__ void __launch_bounds__(vision_threads)
    argmax_kernel(const __grid_constant__ TensorbusKernel kernel) {
  const TensorbusArgmax& job = kernel.argmax;
  const int x = static_cast<int>(blockIdx.x) * vision_threads + Block::first();
  const int y = static_cast<int>(blockIdx.y);
  if (x >= job.width) return;
  const int across = cell_at(job.x, job.cells_across, x);
  const int down = cell_at(job.y, job.cells_down, y);
  int label = job.outside;
  if (across >= 0 && down >= 0) {
    const TensorbusArray& logits = job.logits;
    const Row cell{logits.data, logits.element,
                   down * logits.strides[1] + across * logits.strides[2], logits.strides[0],
                   job.classes};
    const Rank best = best_of<Alone>(cell);
    label = mask_label(score_of(best), index_of(best), job.classes);
  }
  store_label(job.mask, y * job.mask.strides[0] + x * job.mask.strides[1], label);
}

/// Adjacent threads should read adjacent scores: a warp to a candidate if those are its classes.
__host__ __device__ inline int threads_per_candidate(const TensorbusDetect& job) {
  return job.class_scores.strides[1] == 1 && job.classes > 4 ? 32 : 1;
}

__global__ void __launch_bounds__(vision_threads)
    score_boxes_kernel(const __grid_constant__ TensorbusKernel kernel) {
  const TensorbusDetect& job = kernel.detect;
  const int team = threads_per_candidate(job);
  const int index = (static_cast<int>(blockIdx.x) * vision_threads + Block::first()) / team;
  if (index >= job.candidates) return;
  if (team == 1) {
    job.scored[index] = score_candidate<Alone>(job, index);
    return;
  }
  const TensorbusCandidate candidate = score_candidate<Warp>(job, index);
  if (Warp::first() == 0) job.scored[index] = candidate;
}

/// The best of the living candidates, in order: those whose fate one round of suppression settles.
struct Leaders {
  static constexpr int most = 32;
  static_assert(most * most == suppression_threads);

  /// Each thread gives the ranks of its best two. Whatever beats every second best is among the
  /// best of all. Returns whether this thread's became a leader.
  __device__ bool gather(const TensorbusDetect& job, Rank best, Rank second) {
    if (Block::first() == 0) offered = 0;
    const bool is_offered = best > Block::combine(second, Larger{});
    if (is_offered) offers[atomicAdd(&offered, 1)] = best;
    __syncthreads();
    int place = most;
    if (is_offered) {
      const TensorbusCandidate mine = job.scored[index_of(best)];
      place = 0;
      for (int other = 0; other < offered; ++other) place += offers[other] > best ? 1 : 0;
      if (place < most) candidates[place] = mine;
    }
    if (Block::first() == 0) size = smaller(offered, most);
    __syncthreads();
    return place < most;
  }

  /// A bit for each leader that no kept one suppresses. A thread compares one pair.
  __device__ unsigned find_kept(const TensorbusDetect& job) {
    const int upper = Block::first() / most;
    const int lower = Warp::first();
    const unsigned struck =
        __ballot_sync(0xFFFFFFFFU, upper < lower && lower < size &&
                                       suppresses(job, candidates[upper], candidates[lower]));
    if (lower == 0) under[upper] = struck;
    __syncthreads();
    unsigned kept = 0xFFFFFFFFU >> (most - size);
    for (int place = 0; place < most; ++place) {
      if ((kept >> place & 1) != 0) kept &= ~under[place];
    }
    return kept;
  }

  __device__ bool suppress(const TensorbusDetect& job, unsigned kept,
                           const TensorbusCandidate& other) const {
    for (; kept != 0; kept &= kept - 1) {
      if (suppresses(job, candidates[__ffs(static_cast<int>(kept)) - 1], other)) return true;
    }
    return false;
  }

  Rank offers[suppression_threads];
  TensorbusCandidate candidates[most];
  unsigned under[most];
  int offered, size;
};

/// One block. Each round settles the leaders and strikes out what lies under those that it keeps,
/// so the rest is never sorted. A thread lists its own living candidates, in its own places of
/// `alive`.
__global__ void __launch_bounds__(suppression_threads)
    suppress_boxes_kernel(const __grid_constant__ TensorbusKernel kernel) {
  __shared__ Leaders leaders;
  const TensorbusDetect& job = kernel.detect;
  const int thread = Block::first();
  int list_end = thread;
  Rank best = no_rank;
  Rank second = no_rank;
  const auto keep_alive = [&](int index, float score) {
    job.alive[list_end] = index;
    list_end += suppression_threads;
    const Rank rank = rank_of(score, index);
    second = larger(second, smaller(best, rank));
    best = larger(best, rank);
  };
  for (int index = thread; index < job.candidates; index += suppression_threads) {
    const TensorbusCandidate candidate = job.scored[index];
    if (candidate.label >= 0) keep_alive(index, candidate.score);
  }

  int count = 0;
  while (count < job.capacity) {
    const int settled = leaders.gather(job, best, second) ? index_of(best) : -1;
    if (leaders.size == 0) break;
    const unsigned kept = leaders.find_kept(job);
    if (thread < Leaders::most && (kept >> thread & 1) != 0) {
      const int place = count + __popc(kept & ((1U << thread) - 1));
      if (place < job.capacity) store_detection(job, place, leaders.candidates[thread]);
    }
    count += __popc(kept);
    const int old_end = list_end;
    list_end = thread;
    best = second = no_rank;
    for (int place = thread; place < old_end; place += suppression_threads) {
      const int index = job.alive[place];
      const TensorbusCandidate other = job.scored[index];
      if (index != settled && !leaders.suppress(job, kept, other)) keep_alive(index, other.score);
    }
  }
  if (thread == 0) store_label(job.count, 0, smaller(count, job.capacity));
}

using KernelFunction = void (*)(TensorbusKernel);
/// In the order of `TensorbusKernelKind`.
const KernelFunction kernel_functions[] = {preprocess_kernel, top_k_kernel, argmax_kernel,
                                           score_boxes_kernel, suppress_boxes_kernel};

struct Launch {
  dim3 grid;
  dim3 threads = vision_threads;
};

/// The grid is never empty, since a graph's node cannot be left out of a launch.
inline Launch plan_launch(const TensorbusKernel& kernel) {
  const auto blocks = [](int items, int per_block) {
    return static_cast<unsigned>(items < 1 ? 1 : (items - 1) / per_block + 1);
  };
  switch (kernel.kind) {
    case TENSORBUS_PREPROCESS: {
      const TensorbusPreprocess& job = kernel.preprocess;
      return {dim3(blocks(job.x.input_size, columns_per_block(job.x)), job.y.input_size)};
    }
    case TENSORBUS_TOP_K:
      return {blocks(kernel.top_k.rows, 1)};
    case TENSORBUS_ARGMAX:
      return {dim3(blocks(kernel.argmax.width, vision_threads), kernel.argmax.height)};
    case TENSORBUS_SCORE_BOXES:
      return {
          blocks(kernel.detect.candidates, vision_threads / threads_per_candidate(kernel.detect))};
    default:
      return {1, suppression_threads};
  }
}

}  // namespace tensorbus::cuda
