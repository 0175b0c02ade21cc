#include <algorithm>
#include <map>

#include "planner/passes.hpp"
#include "planner/passes/rewriting.hpp"
#include "planner/views.hpp"

namespace tensorbus::provider {
namespace {

class StepSet {
 public:
  explicit StepSet(std::size_t steps) : words_((steps + 63) / 64) {}

  bool contains(std::size_t step) const { return ((words_[step / 64] >> (step % 64)) & 1) != 0; }
  void insert(std::size_t step) { words_[step / 64] |= std::uint64_t{1} << (step % 64); }
  void insert(const StepSet& other) {
    std::ranges::transform(words_, other.words_, words_.begin(), std::bit_or{});
  }

 private:
  std::vector<std::uint64_t> words_;
};

/// Returns, for each step, all that must finish before it.
std::vector<StepSet> order_steps(Plan& plan) {
  std::vector<StepSet> ancestors(plan.steps.size(), StepSet(plan.steps.size()));
  std::vector<std::vector<std::size_t>> writers(plan.buffers.size());
  std::vector<std::size_t> pinned;
  for (std::size_t i = 0; i < plan.steps.size(); ++i) {
    Step& step = plan.steps[i];
    // Pinned steps read inputs that share their memory with an output.
    std::vector<std::size_t> needed;
    if (plan.buffers[step.output.buffer].place == Place::output) needed = pinned;
    for (std::size_t slot = 0; slot < step.inputs.size(); ++slot) {
      for (const std::size_t writer : writers[step.inputs[slot].buffer]) {
        if (fetches(step, slot) || may_overlap(plan.steps[writer].output, step.inputs[slot]))
          needed.push_back(writer);
      }
    }
    std::ranges::sort(needed, std::greater{});
    for (const std::size_t earlier : needed) {
      if (ancestors[i].contains(earlier)) continue;
      step.after.insert(step.after.begin(), earlier);
      ancestors[i].insert(ancestors[earlier]);
      ancestors[i].insert(earlier);
    }
    writers[step.output.buffer].push_back(i);
    if (step.pinned) pinned.push_back(i);
  }
  return ancestors;
}

struct Tenant {
  Buffer* buffer = nullptr;
  std::vector<std::size_t> writers, users;

  std::size_t end() const {
    return buffer->position +
           (buffer->bytes + arena_alignment - 1) / arena_alignment * arena_alignment;
  }
};

std::vector<Tenant> tenants_of(Plan& plan) {
  std::vector<Tenant> tenants(plan.buffers.size());
  for (std::size_t i = 0; i < plan.steps.size(); ++i) {
    const auto use = [&](const Tensor& tensor) {
      tenants[tensor.buffer].buffer = &plan.buffers[tensor.buffer];
      tenants[tensor.buffer].users.push_back(i);
    };
    std::ranges::for_each(plan.steps[i].inputs, use);
    use(plan.steps[i].output);
    tenants[plan.steps[i].output.buffer].writers.push_back(i);
  }
  std::erase_if(tenants, [](const Tenant& tenant) {
    return tenant.buffer == nullptr || tenant.buffer->place != Place::arena;
  });
  return tenants;
}

}  // namespace

void schedule(Plan& plan) {
  const std::vector<StepSet> ancestors = order_steps(plan);
  const auto precedes = [&](const Tenant& a, const Tenant& b) {
    return std::ranges::all_of(b.writers, [&](std::size_t writer) {
      return std::ranges::all_of(
          a.users, [&](std::size_t user) { return ancestors[writer].contains(user); });
    });
  };
  const auto may_share = [&](const Tenant& a, const Tenant& b) {
    return !a.buffer->padded && !b.buffer->padded &&
           (a.users[0] < b.users[0] ? precedes(a, b) : precedes(b, a));
  };

  // The largest first, each into the lowest gap among those that it lives with.
  std::vector<Tenant> tenants = tenants_of(plan);
  std::ranges::stable_sort(tenants, std::greater{},
                           [](const Tenant& t) { return t.buffer->bytes; });
  std::multimap<std::size_t, const Tenant*> placed;
  for (const Tenant& tenant : tenants) {
    std::size_t& position = tenant.buffer->position;
    for (const auto& [start, other] : placed) {
      if (tenant.end() <= start) break;
      if (other->end() > position && !may_share(tenant, *other)) position = other->end();
    }
    placed.emplace(position, &tenant);
    plan.arena_bytes = std::max(plan.arena_bytes, tenant.end());
  }
}

}  // namespace tensorbus::provider
