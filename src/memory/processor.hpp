#pragma once

// Hints to the processor.

namespace tensorbus::detail {

/// Starts to fetch a cache line that is about to be written. Any address is harmless.
inline void prefetch_for_writing(const void* address) {
#if defined(__x86_64__)
  asm volatile("prefetchw (%0)" : : "r"(address));  // The builtin needs a flag to give this.
#else
  __builtin_prefetch(address, 1);
#endif
}

/// Tells the processor that this is a polling loop.
inline void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

}  // namespace tensorbus::detail
