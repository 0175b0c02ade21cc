// The host's way of doing each job of memory/plugin_kernels.h.
#pragma once

#include <vector>

#include "memory/plugin_kernels.h"
#include "vision/rows.hpp"

namespace tensorbus::vision {

/// With `threads` 0, as many as share a large copy.
void preprocess_on_host(const TensorbusPreprocess& job, int threads, const RowKernels& kernels);
void top_k_on_host(const TensorbusTopK& job);
void argmax_on_host(const TensorbusArgmax& job);
void detect_on_host(const TensorbusDetect& job);

/// The best class of each of a run of cells.
struct BestClasses {
  /// `scores` is [class, cell], from the element `offset` on.
  void find(const TensorbusArray& scores, std::int64_t offset, int classes, int cells);

  std::vector<float> score;
  std::vector<int> label;
};

}  // namespace tensorbus::vision
