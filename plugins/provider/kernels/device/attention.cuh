// Attention in one pass over the keys: each query keeps its highest score so far, and rescales its
// sums when that rises. `head` counts over batch and heads together.
#pragma once

#include "common.cuh"

namespace tensorbus::provider {

/// What to subtract from scores. While all are hidden it is 0, since -inf - -inf would be NaN.
TENSORBUS_INLINE float reference_of(float highest) { return highest == -infinity() ? 0 : highest; }

template <class P>
TENSORBUS_INLINE float reciprocal_of_total(float total) {
  if (total == 0) return P::zeroes_hidden_rows ? 0 : not_a_number();
  return 1 / total;
}

template <class P>
TENSORBUS_INLINE float mask_at(const Arguments& a, unsigned head, unsigned query, unsigned key) {
  if (key >= P::keys) return -infinity();
  if constexpr (P::masked) {
    return widen(P::mask(a, head, min(query, P::queries - 1U), key).at[0]);
  } else {
    return 0;
  }
}

/// A warp for each query, and no tensor cores. The other kernel is checked against it.
template <class P>
TENSORBUS_INLINE void plain_attention(const Arguments& a) {
  constexpr int share = (P::depth + 31) / 32;
  const unsigned lane = threadIdx.x % 32;
  const unsigned warp = blockIdx.x * (P::threads / 32) + threadIdx.x / 32;
  const unsigned head = warp / P::queries;
  const unsigned query = warp % P::queries;
  begin(a);
  if (head >= a.extent) return;
  float highest = -infinity();
  float total[1] = {};
  float sums[share] = {};
  for (unsigned first = 0; first < P::keys; first += 32) {
    const unsigned key = min(first + lane, P::keys - 1U);
    float score = 0;
    for (int i = 0; i < P::depth; i += 4) {
      const auto q = load<4>(P::query_at(a, head, query) + i);
      const auto k = load<4>(P::key_at(a, head, key) + i);
#pragma unroll
      for (int j = 0; j < 4; ++j) score = fmaf(widen(q.at[j]), widen(k.at[j]), score);
    }
    score = score * P::scale() + mask_at<P>(a, head, query, first + lane);
    float top[1] = {fmaxf(highest, score)};
    combine_lanes<32, 32, 1>(top, Larger{});
    const float fade = expf(highest - reference_of(top[0]));
    const float weight = expf(score - reference_of(top[0]));
    highest = top[0];
    total[0] = total[0] * fade + weight;
#pragma unroll
    for (float& sum : sums) sum *= fade;
    for (unsigned other = 0; other < min(32U, P::keys - first); ++other) {
      const float factor = __shfl_sync(~0U, weight, other);
      const auto* value = P::value_at(a, head, first + other);
#pragma unroll
      for (int i = 0; i < share; ++i)
        sums[i] = fmaf(factor, widen(value[min(i * 32 + lane, P::depth - 1U)]), sums[i]);
    }
  }
  combine_lanes<32, 32, 1>(total, Add{});
#pragma unroll
  for (int i = 0; i < share; ++i) {
    const float result = sums[i] * reciprocal_of_total<P>(total[0]);
    if (i * 32 + lane < P::depth) P::finish(a, head, query, i * 32 + lane, {}, &result);
  }
}

/// One warp's 16 queries. A lane holds parts of the rows `lane / 4` and 8 further on.
template <class P>
struct WarpAttention {
  using T = typename P::T;
  static constexpr int steps = (P::depth + 15) / 16;
  using Tokens = Lines<steps * 32>;
  static constexpr int pitch = Tokens::pitch;
  static constexpr int groups = P::warp_keys / 8;

  /// `scores` holds the mask at first.
  TENSORBUS_INLINE void add_keys(const char* queries, const char* keys, const char* values,
                                 float (&scores)[groups][4]) {
    const unsigned lane = threadIdx.x % 32;
    float products[groups][4] = {};
#pragma unroll
    for (int step = 0; step < steps; ++step) {
      unsigned q[4];
      load_matrices<false>(q, queries + Tokens::offset(lane % 16, lane / 16 * 16 + step * 32));
#pragma unroll
      for (int j = 0; j < groups; j += 2) {
        unsigned k[4];
        load_matrices<false>(
            k, keys + j * 8 * pitch +
                   Tokens::offset(lane % 8 + lane / 16 * 8, lane / 8 % 2 * 16 + step * 32));
        multiply_add(T{}, products[j], q, k);
        multiply_add(T{}, products[j + 1], q, k + 2);
      }
    }
    weigh(products, scores);
#pragma unroll
    for (int j = 0; j < groups; j += 2) {
      // Two results of the tensor cores, side by side, are laid out like one left factor.
      unsigned weights[4];
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const float* pair = scores[j + i / 2] + i % 2 * 2;
        weights[i] = narrow_pair(T{}, pair[0], pair[1]);
      }
#pragma unroll
      for (int step = 0; step < steps; ++step) {
        unsigned v[4];
        load_matrices<true>(
            v, values + j * 8 * pitch + Tokens::offset(lane % 16, lane / 16 * 16 + step * 32));
        multiply_add(T{}, sums[2 * step], weights, v);
        multiply_add(T{}, sums[2 * step + 1], weights, v + 2);
      }
    }
  }

  TENSORBUS_INLINE void weigh(const float (&products)[groups][4], float (&scores)[groups][4]) {
    float top[2] = {highest[0], highest[1]};
#pragma unroll
    for (int i = 0; i < groups * 4; ++i) {
      float& score = scores[i / 4][i % 4];
      score = fmaf(products[i / 4][i % 4], P::scale(), score);
      top[i % 4 / 2] = fmaxf(top[i % 4 / 2], score);
    }
    combine_lanes<32, 4, 1>(top, Larger{});
    float fade[2];
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      fade[row] = quick_exp(highest[row] - reference_of(top[row]));
      highest[row] = top[row];
      totals[row] *= fade[row];
    }
#pragma unroll
    for (int i = 0; i < groups * 4; ++i) {
      float& score = scores[i / 4][i % 4];
      score = quick_exp(score - reference_of(top[i % 4 / 2]));
      totals[i % 4 / 2] += score;
    }
#pragma unroll
    for (int i = 0; i < steps * 8; ++i) sums[i / 4][i % 4] *= fade[i % 4 / 2];
  }

  float highest[2] = {-infinity(), -infinity()};
  float totals[2] = {};
  float sums[2 * steps][4] = {};
};

/// Copies `Count` tokens into shared memory, with zeros past the last one and past the depth.
template <class P, int Count, class Locate>
TENSORBUS_INLINE void fetch_tokens(char* to, unsigned first, unsigned end, Locate locate) {
  constexpr int chunks = WarpAttention<P>::steps * 2;
#pragma unroll
  for (int start = 0; start < Count * chunks; start += P::threads) {
    const unsigned token = (start + threadIdx.x) / chunks;
    const unsigned chunk = (start + threadIdx.x) % chunks;
    if (Count * chunks % P::threads != 0 && token >= Count) continue;
    const bool wanted = first + token < end && chunk * 8 < P::depth;
    start_copy<16, false>(to + WarpAttention<P>::Tokens::offset(token, chunk * 16),
                          wanted ? locate(first + token) + chunk * 8 : locate(0), wanted);
  }
}

/// On the tensor cores. With few queries, several warps share them and take other keys each.
template <class P>
TENSORBUS_INLINE void attention(const Arguments& a) {
  using Warp = WarpAttention<P>;
  constexpr int queries = P::query_warps * 16;
  constexpr int keys = P::key_warps * P::warp_keys;
  constexpr int turns = (P::keys + keys - 1) / keys;
  constexpr unsigned tiles = (P::queries + queries - 1) / queries;
  const unsigned head = blockIdx.x / tiles;
  const unsigned first_query = blockIdx.x % tiles * queries;
  const unsigned lane = threadIdx.x % 32;
  const unsigned own_query = threadIdx.x / 32 % P::query_warps * 16;
  const unsigned layer = threadIdx.x / 32 / P::query_warps;
  const auto stage_of = [](int turn) {
    return shared_memory() + (queries + turn % 2 * 2 * keys) * Warp::pitch;
  };
  const auto fetch = [&](int turn) {
    fetch_tokens<P, keys>(stage_of(turn), turn * keys, P::keys,
                          [&](unsigned key) { return P::key_at(a, head, key); });
    fetch_tokens<P, keys>(stage_of(turn) + keys * Warp::pitch, turn * keys, P::keys,
                          [&](unsigned key) { return P::value_at(a, head, key); });
    end_copy_group();
  };

  begin(a);
  fetch_tokens<P, queries>(shared_memory(), first_query, P::queries,
                           [&](unsigned query) { return P::query_at(a, head, query); });
  fetch(0);
  Warp warp;
#pragma unroll 1
  for (int turn = 0; turn < turns; ++turn) {
    const unsigned first_key = turn * keys + layer * P::warp_keys;
    float scores[Warp::groups][4];
#pragma unroll
    for (int i = 0; i < Warp::groups * 4; ++i) {
      scores[i / 4][i % 4] = mask_at<P>(a, head, first_query + own_query + lane / 4 + i % 4 / 2 * 8,
                                        first_key + i / 4 * 8 + lane % 4 * 2 + i % 2);
    }
    await_copies<0>();
    __syncthreads();
    if (turn + 1 < turns) fetch(turn + 1);
    const char* own_keys = stage_of(turn) + layer * P::warp_keys * Warp::pitch;
    if (first_key < P::keys && first_query + own_query < P::queries) {
      warp.add_keys(shared_memory() + own_query * Warp::pitch, own_keys,
                    own_keys + keys * Warp::pitch, scores);
    }
  }
  combine_lanes<32, 4, 1>(warp.totals, Add{});

  // For each layer of warps and each query: the sums, then the highest score and the total.
  constexpr int depth = Warp::steps * 16;
  auto* records = reinterpret_cast<float (*)[queries][depth + 8]>(shared_memory());
  __syncthreads();
#pragma unroll
  for (int row = 0; row < 2; ++row) {
    float* record = records[layer][own_query + lane / 4 + row * 8];
#pragma unroll
    for (int j = 0; j < depth / 8; ++j)
      store<2>(record + j * 8 + lane % 4 * 2, {warp.sums[j][2 * row], warp.sums[j][2 * row + 1]});
    if (lane % 4 == 0) store<2>(record + depth, {warp.highest[row], warp.totals[row]});
  }
  __syncthreads();
  for (unsigned element = threadIdx.x * 8; element < queries * P::depth;
       element += P::threads * 8) {
    const unsigned query = element / P::depth;
    if (first_query + query >= P::queries) break;
    float highest = -infinity();
#pragma unroll
    for (int i = 0; i < P::key_warps; ++i) highest = fmaxf(highest, records[i][query][depth]);
    float total = 0;
    float results[8] = {};
#pragma unroll
    for (int i = 0; i < P::key_warps; ++i) {
      const float fade = quick_exp(records[i][query][depth] - reference_of(highest));
      const Pack<float, 8> sums = load<8>(records[i][query] + element % P::depth);
      total = fmaf(fade, records[i][query][depth + 1], total);
#pragma unroll
      for (int j = 0; j < 8; ++j) results[j] = fmaf(fade, sums.at[j], results[j]);
    }
    const float factor = reciprocal_of_total<P>(total);
#pragma unroll
    for (float& result : results) result *= factor;
    P::finish(a, head, first_query + query, element % P::depth, {}, results);
  }
}

}  // namespace tensorbus::provider
