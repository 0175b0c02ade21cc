#pragma once

// The processes of the chaos test, and the shared page on which they report.

#include <array>
#include <atomic>
#include <cstdint>

#include "bus/chaos.hpp"

namespace tensorbus::testing {

inline constexpr std::size_t chaos_pool_bytes = 64 * mebibyte;

struct Ledger {
  /// One run of a publisher. Its index is its messages' stamp.
  struct Life {
    std::atomic<std::uint64_t> begun;  // Counted before publishing,
    std::atomic<std::uint64_t> sent;   // and after.
    std::atomic<std::uint64_t> witnessed;
  };
  /// The place of one worker, which a restart takes over.
  struct Seat {
    std::atomic<std::uint64_t> messages;
    std::atomic<std::uint64_t> dropped;
    std::atomic<bool> is_ready;
  };

  std::atomic<bool> failed;
  /// Asks the publisher that is never killed to stop, and to show that all its memory is back.
  std::atomic<bool> rest_wanted;
  std::atomic<bool> resting;
  std::array<Seat, 8> seats;
  std::array<Life, 1 << 17> lives;
};

void publish_for_ever(const ChaosPlan& plan, Ledger& ledger, Ledger::Seat& seat, std::size_t life);
/// A witness is there from the start and is never killed, so it must account for every message.
void subscribe_for_ever(const ChaosPlan& plan, Ledger& ledger, Ledger::Seat& seat,
                        const SubscriberOptions& options, bool is_witness);

}  // namespace tensorbus::testing
