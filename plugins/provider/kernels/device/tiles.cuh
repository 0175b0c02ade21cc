// Convolutions and matrix products on the tensor cores, made for small batches: tiles may be small,
// the depth may be shared among warps and among blocks, weights are on their way before the kernel
// before has ended, and any epilogue is fused.
#pragma once

#include "tile_sums.cuh"

namespace tensorbus::provider {

/// Adds in one order, so that every run gives the same bits. `place_of(i)` locates a term.
template <int Width, int Count, class Locate>
TENSORBUS_INLINE Pack<float, Width> sum_of(Locate place_of) {
  Pack<float, Width> sum = load<Width>(place_of(0));
#pragma unroll
  for (int i = 1; i < Count; ++i) {
    const Pack<float, Width> next = load<Width>(place_of(i));
#pragma unroll
    for (int j = 0; j < Width; ++j) sum.at[j] += next.at[j];
  }
  return sum;
}

/// This thread's share of a tile's output, in rounds of a few packs. A round's addends are loaded
/// while the round before is finished, and the first one's while the products are summed.
template <class P>
class TileOutput {
 public:
  static constexpr int elements = P::tile_rows * P::tile_columns;

  TENSORBUS_INLINE TileOutput(const Arguments& a, unsigned first_row, unsigned first_column)
      : a_(a), first_row_(first_row), first_column_(first_column) {}

  TENSORBUS_INLINE void gather(int round) {
#pragma unroll
    for (int i = 0; i < at_once; ++i) {
      const Place place = place_of(round * at_once + i);
      if (place.exists) extras_.at[i] = P::gather(a_, blockIdx.z, place.row, place.column);
    }
  }

  /// `sum_at(element)` gives the sums from that element of the tile on.
  template <class Sum>
  TENSORBUS_INLINE void finish(Sum sum_at) {
#pragma unroll 1
    for (int round = 0; round < rounds; ++round) {
      const Extras extras = extras_;
      if (round + 1 < rounds) gather(round + 1);
#pragma unroll
      for (int i = 0; i < at_once; ++i) {
        const Place place = place_of(round * at_once + i);
        if (place.exists)
          P::finish(a_, blockIdx.z, place.row, place.column, extras.at[i],
                    sum_at(place.element).at);
      }
    }
  }

 private:
  // The blocks of a cluster each finish a part of their tile.
  static constexpr int sharers = P::in_cluster ? P::parts : 1;
  static constexpr int packs = (elements / P::width + sharers - 1) / sharers;
  static constexpr int passes = (packs + P::threads - 1) / P::threads;
  static constexpr int at_once = passes <= 4 ? passes : 2;
  static constexpr int rounds = (passes + at_once - 1) / at_once;

  struct Extras {
    typename P::Extra at[at_once];
  };
  struct Place {
    bool exists;
    unsigned element, row, column;  // in the tile, and in the whole
  };

  TENSORBUS_INLINE Place place_of(int pass) const {
    const unsigned pack = pass * P::threads + threadIdx.x;
    const unsigned element = (P::in_cluster ? blockIdx.y * packs + pack : pack) * P::width;
    const unsigned row = first_row_ + element / P::tile_columns;
    const unsigned column = first_column_ + element % P::tile_columns;
    return {pack < packs && element < elements && row < a_.extent && column < P::columns, element,
            row, column + blockIdx.z * P::columns_per_group};
  }

  const Arguments& a_;
  unsigned first_row_, first_column_;
  Extras extras_;
};

/// Adds up what the warps have left in `tile` with what the other `parts` have, and finishes it.
template <class P, int Pitch>
TENSORBUS_INLINE void finish_tile(const Arguments& a, float* tile, TileOutput<P>& output) {
  constexpr int elements = TileOutput<P>::elements;
  const auto place_of = [&](unsigned element) {
    return tile + element / P::tile_columns * Pitch + element % P::tile_columns;
  };
  const auto sum_in_block = [&](unsigned element) {
    return sum_of<P::width, P::warps_deep>(
        [&](int layer) { return place_of(element) + layer * P::tile_rows * Pitch; });
  };
  const auto keep_sums = [&](auto destination) {
    __syncthreads();
    for (unsigned i = threadIdx.x * P::width; i < elements; i += P::threads * P::width)
      store(destination(i), sum_in_block(i));
  };

  if constexpr (P::parts == 1) {
    __syncthreads();
    output.finish(sum_in_block);
  } else if constexpr (P::in_cluster) {
    if constexpr (P::warps_deep > 1) keep_sums(place_of);
    meet_cluster();
    output.finish([&](unsigned element) {
      return sum_of<P::width, P::parts>(
          [&](int part) { return in_block(part, place_of(element)); });
    });
    leave_cluster();
  } else {
    const unsigned number = blockIdx.z * gridDim.x + blockIdx.x;
    float* partial = partial_results<float>(a) + number * P::parts * elements;
    keep_sums([&](unsigned element) { return partial + blockIdx.y * elements + element; });
    if (!is_last_to_arrive(a, number, P::parts)) return;
    output.finish([&](unsigned element) {
      return sum_of<P::width, P::parts>(
          [&](int part) { return partial + part * elements + element; });
    });
  }
}

/// The grid is tiles, `parts` of the depth, and the batch. Slices are fetched `ahead` of their
/// turn.
template <class P>
TENSORBUS_INLINE void tiles(const Arguments& a) {
  constexpr unsigned tiles_across = (P::columns + P::tile_columns - 1) / P::tile_columns;
  const unsigned first_row = blockIdx.x / tiles_across * P::tile_rows;
  const unsigned first_column = blockIdx.x % tiles_across * P::tile_columns;

  const Slices<P> slices(a, first_row, first_column);
  TileOutput<P> output(a, first_row, first_column);
  if constexpr (!P::has_constant_weights) begin(a);
#pragma unroll
  for (int turn = 0; turn < P::ahead; ++turn) slices.fetch_columns(turn);
  if constexpr (P::has_constant_extras) output.gather(0);
  if constexpr (P::has_constant_weights) begin(a);
#pragma unroll
  for (int turn = 0; turn < P::ahead; ++turn) {
    slices.fetch_rows(turn);
    end_copy_group();
  }
  if constexpr (!P::has_constant_extras) output.gather(0);

  auto sums = start_sums<P>();
#pragma unroll 1
  for (int turn = 0; turn < P::turns; ++turn) {
    await_copies<P::ahead - 1>();
    if constexpr (P::by_groups) show_copies_to_groups();
    __syncthreads();  // this slice has come, and nobody reads the stage that is filled next
    if constexpr (P::by_groups) sums.start_slice(slices.stage_of(turn));
    if (P::ahead < P::turns && turn + P::ahead < P::turns) {
      slices.fetch_rows(turn + P::ahead);
      slices.fetch_columns(turn + P::ahead);
    }
    end_copy_group();
    if constexpr (P::by_groups) {
      await_group_products<P::stages - 1 - P::ahead>();
    } else {
      sums.add_slice(slices.stage_of(turn));
    }
  }
  if constexpr (P::by_groups) sums.complete();
  __syncthreads();
  auto* tile = reinterpret_cast<float*>(shared_memory());
  sums.write(tile);
  finish_tile<P, decltype(sums)::pitch>(a, tile, output);
}

}  // namespace tensorbus::provider
