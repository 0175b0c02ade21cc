#pragma once

#include <list>
#include <memory>
#include <mutex>

#include "planner/planner.hpp"
#include "runtime/executable.hpp"

namespace tensorbus::provider {

/// The plans of one graph that were used most recently. Any thread may call it.
class PlanCache {
 public:
  PlanCache(Session& session, Graph graph) : session_(session), graph_(std::move(graph)) {}

  const Graph& graph() const { return graph_; }
  /// Makes the plan if it is not there, and meanwhile holds up only others that need a new one.
  std::shared_ptr<Executable> get(const Signature& signature);

 private:
  struct Entry {
    Signature signature;
    std::shared_ptr<Executable> executable;
  };

  std::shared_ptr<Executable> find(const Signature& signature);

  Session& session_;
  const Graph graph_;
  std::mutex planning_;
  std::mutex mutex_;
  std::list<Entry> entries_;  // the most recent first
};

}  // namespace tensorbus::provider
