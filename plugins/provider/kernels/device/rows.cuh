// Reductions and normalisations. The axes that are combined number the columns, and the others the
// rows. A team of `lanes` threads shares a row, and takes `turns` to pass along it.
#pragma once

#include "common.cuh"

namespace tensorbus::provider {

/// If memory runs `across` the rows, a team takes `width` of them, and its threads lie apart.
template <class P>
struct Team {
  static constexpr int per_block = P::threads / P::lanes;
  static constexpr int step = P::across ? per_block : 1;
  static constexpr int rows = P::across ? P::width : 1;
  static constexpr int columns = P::across ? 1 : P::width;

  TENSORBUS_INLINE explicit Team(const Arguments& a)
      : lane(threadIdx.x / step % P::lanes),
        number(blockIdx.x * per_block +
               (P::across ? threadIdx.x % per_block : threadIdx.x / P::lanes)),
        live(number * rows < a.extent),
        row(live ? number * rows : 0) {}

  TENSORBUS_INLINE bool reaches(unsigned turn) const {
    return (turn * P::lanes + lane) * columns < P::columns;
  }
  /// Past the end it is 0, so that loads need no branch.
  TENSORBUS_INLINE unsigned column(unsigned turn) const {
    return reaches(turn) ? (turn * P::lanes + lane) * columns : 0;
  }
  template <class T, class Combine>
  TENSORBUS_INLINE static void combine(T (&values)[rows], Combine how) {
    combine_lanes<P::threads, P::lanes, step>(values, how);
  }

  unsigned lane, number;
  bool live;
  unsigned row;
};

/// Long rows are cut into `parts`, each with a block of its own.
template <class P>
TENSORBUS_INLINE void reduce(const Arguments& a) {
  using T = typename P::Value;
  constexpr int rows = Team<P>::rows;
  const auto combine = [](T x, T y) { return P::combine(x, y); };
  const Team<P> team(a);
  begin(a);
  const auto extra = P::gather(a, team.row);
  Pack<T, rows> totals;
#pragma unroll
  for (T& total : totals.at) total = P::neutral();
#pragma unroll 8
  for (unsigned i = 0; i < P::turns; ++i) {
    const unsigned turn = P::parts > 1 ? blockIdx.y * P::turns + i : i;
    T values[P::width];
    P::source(a, team.row, team.column(turn), values);
#pragma unroll
    for (int j = 0; j < P::width; ++j) {
      T& total = totals.at[j % rows];
      total = team.reaches(turn) ? combine(total, values[j]) : total;
    }
  }
  team.combine(totals.at, combine);

  if constexpr (P::parts > 1) {
    auto* partial = partial_results<Pack<T, rows>>(a) + team.number * P::parts;
    if (team.lane == 0) partial[blockIdx.y] = totals;
    if (!is_last_to_arrive(a, blockIdx.x, P::parts)) return;
#pragma unroll
    for (T& total : totals.at) total = P::neutral();
    for (unsigned part = team.lane; part < P::parts; part += P::lanes) {
      const Pack<T, rows> others = partial[part];
#pragma unroll
      for (int j = 0; j < rows; ++j) totals.at[j] = combine(totals.at[j], others.at[j]);
    }
    team.combine(totals.at, combine);
  }
  if (!team.live || team.lane != 0) return;
  if constexpr (P::averages) {
#pragma unroll
    for (T& total : totals.at) total /= static_cast<T>(P::columns);
  }
  P::finish(a, team.row, extra, totals.at);
}

/// A thread's values. Those of rows that fit are `kept` in registers, and others are read again.
template <class P>
struct Share {
  static constexpr int rows = Team<P>::rows;
  static constexpr int at_once = P::kept ? P::turns : 4;

  TENSORBUS_INLINE const float* values_of(int turn) {
    if constexpr (!P::kept) P::source(a, team.row, team.column(turn), values[0]);
    return values[P::kept ? turn : 0];
  }

  /// Combines `term(value, row)` along each of the team's rows. It is no lambda, since NVRTC 13
  /// crashes on a generic one whose unrolling names a constant from outside.
  template <class Combine, class Term>
  TENSORBUS_INLINE void pass(float (&totals)[rows], float neutral, Combine combine, Term term) {
#pragma unroll
    for (float& total : totals) total = neutral;
#pragma unroll at_once
    for (int turn = 0; turn < P::turns; ++turn) {
      const float* taken = values_of(turn);
#pragma unroll
      for (int j = 0; j < P::width; ++j) {
        const float value = term(taken[j], j % rows);
        totals[j % rows] = combine(totals[j % rows], team.reaches(turn) ? value : neutral);
      }
    }
    team.combine(totals, combine);
  }

  const Arguments& a;
  const Team<P>& team;
  float values[P::kept ? P::turns : 1][P::width];
};

template <class P>
TENSORBUS_INLINE void normalize(const Arguments& a) {
  constexpr int rows = Team<P>::rows;
  constexpr int at_once = Share<P>::at_once;
  constexpr bool gathers_early = P::kept && P::turns <= 4;
  const Team<P> team(a);
  if constexpr (!P::has_constant_extras) begin(a);
  typename P::Extra extras[gathers_early ? P::turns : 1];
  if constexpr (gathers_early) {
#pragma unroll
    for (int turn = 0; turn < P::turns; ++turn)
      extras[turn] = P::gather(a, team.row, team.column(turn));
  }
  if constexpr (P::has_constant_extras) begin(a);
  Share<P> share{a, team};
  if constexpr (P::kept) {
#pragma unroll
    for (int turn = 0; turn < P::turns; ++turn)
      P::source(a, team.row, team.column(turn), share.values[turn]);
  }

  const auto itself = [](float x, int) { return x; };
  const auto exponential = [](float x) { return P::is_rough ? quick_exp(x) : expf(x); };
  float centre[rows] = {};
  float spread[rows];
  if constexpr (P::takes_log) {
    // The highest values' ones are summed apart, since they would swallow a small rest.
    float ties[rows];
    share.pass(centre, -infinity(), Larger{}, itself);
    share.pass(ties, 0, Add{}, [&](float x, int row) { return x == centre[row] ? 1.0F : 0.0F; });
    share.pass(spread, 0, Add{}, [&](float x, int row) {
      return x - centre[row] == 0 ? 0.0F : exponential(x - centre[row]);
    });
#pragma unroll
    for (int row = 0; row < rows; ++row) spread[row] = log1pf(spread[row] + (ties[row] - 1));
  } else if constexpr (P::exponentiates) {
    share.pass(centre, -infinity(), Larger{}, itself);
    share.pass(spread, 0, Add{}, [&](float x, int row) { return exponential(x - centre[row]); });
#pragma unroll
    for (float& sum : spread) sum = 1 / sum;
  } else {
    if constexpr (P::centres) {
      share.pass(centre, 0, Add{}, itself);
#pragma unroll
      for (float& sum : centre) sum /= P::columns;
    }
    share.pass(spread, 0, Add{},
               [&](float x, int row) { return (x - centre[row]) * (x - centre[row]); });
#pragma unroll
    for (float& sum : spread) sum = rsqrtf(sum / P::columns + P::epsilon());
  }

#pragma unroll at_once
  for (int turn = 0; turn < P::turns; ++turn) {
    if (!team.live || !team.reaches(turn)) continue;
    const float* values = share.values_of(turn);
    float results[P::width];
#pragma unroll
    for (int j = 0; j < P::width; ++j) {
      const float x = values[j] - centre[j % rows];
      results[j] = P::takes_log ? x - spread[j % rows]
                                : (P::exponentiates ? exponential(x) : x) * spread[j % rows];
    }
    if constexpr (!gathers_early) extras[0] = P::gather(a, team.row, team.column(turn));
    P::finish(a, team.row, team.column(turn), extras[gathers_early ? turn : 0], results);
  }
}

}  // namespace tensorbus::provider
