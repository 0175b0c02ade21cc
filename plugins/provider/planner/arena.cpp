#include <algorithm>
#include <map>

#include "planner/passes.hpp"

namespace tensorbus::provider {
namespace {

struct Tenant {
  Buffer* buffer;
  std::size_t first_step;
  std::size_t last_step;

  std::size_t end() const {
    return buffer->position +
           (buffer->bytes + arena_alignment - 1) / arena_alignment * arena_alignment;
  }
  bool lives_with(const Tenant& other) const {
    return buffer->padded || other.buffer->padded ||
           (first_step <= other.last_step && other.first_step <= last_step);
  }
};

std::vector<Tenant> tenants_of(Plan& plan) {
  std::map<int, Tenant> found;
  for (std::size_t i = 0; i < plan.steps.size(); ++i) {
    const auto use = [&](const Tensor& tensor) {
      Buffer& buffer = plan.buffers[tensor.buffer];
      if (buffer.place != Place::arena) return;
      found.try_emplace(tensor.buffer, Tenant{&buffer, i, i}).first->second.last_step = i;
    };
    std::ranges::for_each(plan.steps[i].inputs, use);
    use(plan.steps[i].output);
  }
  std::vector<Tenant> tenants;
  tenants.reserve(found.size());
  for (const auto& [index, tenant] : found) tenants.push_back(tenant);
  return tenants;
}

}  // namespace

// The largest first, each into the lowest gap among those that it lives with.
void place_in_arena(Plan& plan) {
  std::vector<Tenant> tenants = tenants_of(plan);
  std::ranges::stable_sort(tenants, std::greater{},
                           [](const Tenant& t) { return t.buffer->bytes; });
  std::multimap<std::size_t, const Tenant*> placed;
  for (const Tenant& tenant : tenants) {
    std::size_t& position = tenant.buffer->position;
    for (const auto& [start, other] : placed) {
      if (!tenant.lives_with(*other)) continue;
      if (tenant.end() <= start) break;
      position = std::max(position, other->end());
    }
    placed.emplace(position, &tenant);
    plan.arena_bytes = std::max(plan.arena_bytes, tenant.end());
  }
}

}  // namespace tensorbus::provider
