#include "runtime/plan_cache.hpp"

#include <algorithm>

namespace tensorbus::provider {

std::shared_ptr<Executable> PlanCache::find(const Signature& signature) {
  const std::lock_guard lock(mutex_);
  const auto found = std::ranges::find(entries_, signature, &Entry::signature);
  if (found == entries_.end()) return nullptr;
  entries_.splice(entries_.begin(), entries_, found);
  return found->executable;
}

std::shared_ptr<Executable> PlanCache::get(const Signature& signature) {
  if (auto executable = find(signature)) return executable;
  const std::lock_guard planning(planning_);
  if (auto executable = find(signature)) return executable;
  auto executable = std::make_shared<Executable>(
      session_, make_plan(graph_, signature, session_.options.precision));

  std::list<Entry> evicted;  // dies after the lock, since it waits for its last runs
  const std::lock_guard lock(mutex_);
  entries_.push_front({signature, executable});
  std::size_t kept = 0;
  for (auto next = entries_.begin(); next != entries_.end();) {
    const auto entry = next++;
    const bool in_use = entry->executable.use_count() > 1 || entry->executable->is_held();
    if (++kept > session_.options.max_cached_plans && !in_use)
      evicted.splice(evicted.end(), entries_, entry);
  }
  return executable;
}

}  // namespace tensorbus::provider
