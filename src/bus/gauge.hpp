#pragma once

#include <atomic>
#include <cstddef>

namespace tensorbus::detail {

/// A count that is raised under one mutex, lowered under another, and read under none. Each side
/// has a sum of its own, and so needs no locked instruction.
class Gauge {
 public:
  void raise(std::size_t amount) { add(raised_, amount); }
  void lower(std::size_t amount) { add(lowered_, amount); }
  /// May be a moment behind, but is never below zero.
  std::size_t level() const {
    // Acquire and release: whoever sees a lowering then sees the raising before it.
    const std::size_t lowered = lowered_.load(std::memory_order_acquire);
    return raised_.load(std::memory_order_relaxed) - lowered;
  }

 private:
  static void add(std::atomic<std::size_t>& sum, std::size_t amount) {
    sum.store(sum.load(std::memory_order_relaxed) + amount, std::memory_order_release);
  }

  std::atomic<std::size_t> raised_{0};
  std::atomic<std::size_t> lowered_{0};
};

}  // namespace tensorbus::detail
