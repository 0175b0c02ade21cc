#pragma once

#include "runtime/stats.hpp"

namespace tensorbus::provider {

/// ONNX Runtime shows a run's options only when the run starts, and its copies name no session.
struct CurrentRun {
  Stats* stats = nullptr;
  bool allows_graph = true;
};

inline thread_local CurrentRun current_run;

}  // namespace tensorbus::provider
