#pragma once

#include <cstdint>
#include <functional>

#include "support/bus_fixture.hpp"

namespace tensorbus::testing {

struct ChaosPlan {
  Device device;
  /// Fills a loan's tensor with the frame of a seed, on a stream.
  std::function<void(const Tensor&, std::uint32_t, const Stream&)> fill;
  /// For memory that /proc does not show. It is called in a process of its own.
  std::function<std::size_t()> device_bytes_in_use = [] { return 0; };
  /// TENSORBUS_CHAOS_KILLS and TENSORBUS_CHAOS_SEED take the place of these.
  int kills = 0;
  std::uint32_t seed = 1;
};

/// Kills, stops and restarts publishers and subscribers of one topic at random moments, under load.
/// The test fails on a wrong frame, a hang, a message unaccounted for, or anything that piles up.
void run_chaos(ChaosPlan plan);

}  // namespace tensorbus::testing
