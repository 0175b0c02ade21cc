#include "runtime/stats.hpp"

#include <tensorbus_provider.h>

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <deque>
#include <map>
#include <mutex>
#include <stdexcept>

#include "tensor/text.hpp"

namespace tensorbus::provider {
namespace {

struct Listing {
  const Stats* stats;
  std::vector<std::string> nodes_left;
  std::deque<StepTime> steps;
};

struct Directory {
  std::mutex mutex;
  std::map<std::string, Listing, std::less<>> sessions;
};

// Never destroyed: a session may end after this library's statics have.
Directory& directory() {
  static auto* const instance = new Directory;
  return *instance;
}

template <class Read>
int read_listing(const char* id, Read read) {
  if (id == nullptr) return -1;
  const std::lock_guard lock(directory().mutex);
  const auto found = directory().sessions.find(id);
  return found == directory().sessions.end() ? -1 : read(found->second);
}

}  // namespace

Stats::Stats(std::string id) : id_(std::move(id)) {
  const std::lock_guard lock(directory().mutex);
  if (!id_.empty() && !directory().sessions.try_emplace(id_, Listing{this}).second) {
    detail::fail<std::invalid_argument>("another session has the stats_id ", detail::quote(id_),
                                        "; give each its own");
  }
}

Stats::~Stats() {
  const std::lock_guard lock(directory().mutex);
  directory().sessions.erase(id_);
}

void Stats::set_nodes_left(std::vector<std::string> descriptions) {
  const std::lock_guard lock(directory().mutex);
  if (!id_.empty()) directory().sessions.at(id_).nodes_left = std::move(descriptions);
}

void Stats::add_step_times(const std::vector<StepTime>& times) {
  constexpr std::size_t most_steps = 100'000;
  if (id_.empty()) return;
  const std::lock_guard lock(directory().mutex);
  std::deque<StepTime>& steps = directory().sessions.at(id_).steps;
  steps.insert(steps.end(), times.begin(), times.end());
  while (steps.size() > most_steps) steps.pop_front();
}

}  // namespace tensorbus::provider

using tensorbus::provider::Listing;
using tensorbus::provider::read_listing;

[[gnu::visibility("default")]] int tensorbus_provider_stats(const char* stats_id,
                                                            TensorbusProviderStats* stats,
                                                            size_t size) {
  return read_listing(stats_id, [&](const Listing& listing) {
    const auto& s = *listing.stats;
    const TensorbusProviderStats all{s.runs,
                                     s.replays,
                                     s.captures,
                                     s.plans,
                                     s.bytes_copied,
                                     s.nodes_claimed,
                                     listing.nodes_left.size()};
    std::memset(stats, 0, size);
    std::memcpy(stats, &all, std::min(size, sizeof all));
    return 0;
  });
}

[[gnu::visibility("default")]] int tensorbus_provider_node_left(const char* stats_id, size_t index,
                                                                char* text, size_t size) {
  return read_listing(stats_id, [&](const Listing& listing) {
    if (index >= listing.nodes_left.size()) return -1;
    return std::snprintf(text, size, "%s", listing.nodes_left[index].c_str());
  });
}

[[gnu::visibility("default")]] int tensorbus_provider_step(const char* stats_id, size_t index,
                                                           char* text, size_t size,
                                                           double* microseconds) {
  return read_listing(stats_id, [&](const Listing& listing) {
    if (index >= listing.steps.size()) return -1;
    if (microseconds != nullptr) *microseconds = listing.steps[index].microseconds;
    return std::snprintf(text, size, "%s", listing.steps[index].description.c_str());
  });
}
