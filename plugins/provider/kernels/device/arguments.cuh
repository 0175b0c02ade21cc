// What the host passes to every kernel.
#pragma once

namespace tensorbus::provider {

/// A workspace starts with this many bytes of counters, which are zero between kernels.
constexpr unsigned counter_bytes = 16384;
constexpr unsigned prefetch_chunk_bytes = 4096;
constexpr unsigned prefetch_chunks_per_block = 16;

/// Of `Lines` in shared memory, whose size is a multiple of 32.
constexpr unsigned line_pitch(unsigned bytes) {
  return (bytes & (bytes - 1)) == 0 ? bytes : bytes + 16;
}

struct Arguments {
  void* at[16];  // the first element of each of the step's inputs, then of its output
  char* workspace;
  /// The size of the outermost dimension of the work. Since it is no part of the source, one kernel
  /// serves many batch sizes and sequence lengths.
  unsigned extent;
  /// Weights of later steps, to be brought into the L2 cache meanwhile.
  struct Range {
    const char* start;
    unsigned bytes;
  } upcoming[2];
};

/// What the kernel `compare` finds. Sizes are those of the elements that were to be written.
struct Comparison {
  float errors, sizes;  // summed
  float worst_error, largest_size;
};

}  // namespace tensorbus::provider
