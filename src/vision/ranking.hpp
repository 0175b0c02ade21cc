// The best of a row of scores, and its softmax, on the host and in kernels.
#pragma once

#include <cmath>

#include "vision/elements.hpp"

namespace tensorbus::vision {

/// A score and its index in one number. Of two, the larger has the higher score or, with equal
/// scores, the lower index.
using Rank = unsigned long long;
constexpr Rank no_rank = 0;

TENSORBUS_ANYWHERE Rank rank_of(float score, int index) {
  // NaN becomes minus infinity, and -0 becomes 0.
  const auto bits = same_bits<std::uint32_t>(larger(-INFINITY, score) + 0.0F);
  const std::uint32_t ordered = bits >> 31 != 0 ? ~bits : bits | 0x80000000U;
  return Rank{ordered} << 32 | ~static_cast<std::uint32_t>(index);
}
TENSORBUS_ANYWHERE float score_of(Rank rank) {
  const auto ordered = static_cast<std::uint32_t>(rank >> 32);
  return same_bits<float>(ordered >> 31 != 0 ? ordered & 0x7FFFFFFFU : ~ordered);
}
TENSORBUS_ANYWHERE int index_of(Rank rank) {
  return static_cast<int>(~static_cast<std::uint32_t>(rank));
}

struct Row {
  void* data;
  TensorbusElement element;
  std::int64_t offset;
  std::int64_t stride;
  int size;

  TENSORBUS_ANYWHERE float operator[](int index) const {
    return with_floats(data, element,
                       [&](auto* all) { return widen(all[offset + index * stride]); });
  }
  template <class Use>
  TENSORBUS_ANYWHERE void for_each(int first, int step, Use use) const {
    with_floats(data, element, [&](auto* all) {
#ifdef __CUDA_ARCH__
#pragma unroll 16  // so that loads are in flight together
#endif
      for (int index = first; index < size; index += step) {
        use(widen(all[offset + index * stride]), index);
      }
    });
  }
};

TENSORBUS_ANYWHERE Row row_of(const TensorbusArray& matrix, int index, int size) {
  return {matrix.data, matrix.element, index * matrix.strides[0], matrix.strides[1], size};
}

/// The team of one thread. Kernels have larger ones.
struct Alone {
  TENSORBUS_ANYWHERE static int first() { return 0; }
  TENSORBUS_ANYWHERE static int step() { return 1; }
  template <class T, class Combine>
  TENSORBUS_ANYWHERE static T combine(T value, Combine /*both*/) {
    return value;
  }
};

struct Larger {
  TENSORBUS_ANYWHERE Rank operator()(Rank a, Rank b) const { return larger(a, b); }
};

template <class Team>
TENSORBUS_ANYWHERE Rank best_of(const Row& row, Rank below = ~Rank{0}) {
  Rank best = no_rank;
  row.for_each(Team::first(), Team::step(), [&](float score, int index) {
    const Rank rank = rank_of(score, index);
    if (rank < below) best = larger(best, rank);
  });
  return Team::combine(best, Larger{});
}

/// Infinite logits share all the probability; NaN and minus infinity have none.
struct Softmax {
  float largest;
  float sum;

  TENSORBUS_ANYWHERE float term(float logit) const {
    if (!(logit > -INFINITY)) return 0;
    return logit == largest ? 1 : expf(logit - largest);
  }
  TENSORBUS_ANYWHERE float operator()(float logit) const { return sum > 0 ? term(logit) / sum : 0; }
};

template <class Team>
TENSORBUS_ANYWHERE Softmax softmax_of(const Row& row, float largest) {
  const Softmax terms{largest, 1};
  // Compensated, since one thread may add a whole vocabulary's small terms to a large one.
  float sum = 0;
  float lost = 0;
  row.for_each(Team::first(), Team::step(), [&](float logit, int /*index*/) {
    const float term = terms.term(logit) - lost;
    const float next = sum + term;
    lost = next - sum - term;
    sum = next;
  });
  return {largest, Team::combine(sum, [](float a, float b) { return a + b; })};
}

TENSORBUS_ANYWHERE void store_ranked(const TensorbusTopK& job, int row, int place, Rank rank,
                                     const Softmax& softmax) {
  store_number(job.scores, row * job.scores.strides[0] + place * job.scores.strides[1],
               job.softmax ? softmax(score_of(rank)) : score_of(rank));
  store_label(job.labels, row * job.labels.strides[0] + place * job.labels.strides[1],
              index_of(rank));
}

TENSORBUS_ANYWHERE int mask_label(float best_score, int best_class, int classes) {
  return classes == 1 ? static_cast<int>(best_score > 0) : best_class;
}

}  // namespace tensorbus::vision
