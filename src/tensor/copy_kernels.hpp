#pragma once

#include <cstddef>
#include <cstdint>

namespace tensorbus::detail {

struct CopyAxis {
  std::int64_t extent = 1;
  std::int64_t to = 0;  // The strides, in bytes.
  std::int64_t from = 0;
};

/// The two innermost axes of a host copy, or a tile of them.
struct CopyTile {
  std::byte* to;
  const std::byte* from;
  std::int64_t run_bytes;
  CopyAxis rows;
  CopyAxis columns;
};

struct CopyKernel {
  void (*copy)(const CopyTile&);
  /// The largest tile that it should be given.
  std::int64_t rows;
  std::int64_t columns;
};

/// The best kernel for these axes. It may swap them, or reverse one, which moves the pointers.
CopyKernel choose_kernel(CopyTile& whole);

}  // namespace tensorbus::detail
