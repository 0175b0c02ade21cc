#include "serve/foreign_memory.hpp"

#include <algorithm>
#include <memory>
#include <vector>

#include "memory/completions.hpp"
#include "memory/fence.hpp"
#include "memory/tracked_storage.hpp"
#include "tensorbus/error.hpp"

namespace tensorbus::detail {
namespace {

struct Held {
  std::vector<Ref<Storage>> owners;
  Fence finished;

  bool may_go() const {
    try {
      return finished.is_reached();
    } catch (const Error&) {
      return true;  // After a fault nothing more runs.
    }
  }
};

// Host memory reaches a GPU by a copy, which holds it.
bool is_foreign(const NamedTensor& named) {
  const Tensor& tensor = named.tensor;
  return !tensor.device().is_cpu() && tensor.storage() && !TrackedStorage::of(tensor);
}

}  // namespace

void hold_foreign_memory(std::span<const NamedTensor> inputs, std::span<const NamedTensor> outputs,
                         const Stream& stream) {
  if (std::ranges::none_of(inputs, is_foreign) && std::ranges::none_of(outputs, is_foreign)) return;
  auto held = std::make_unique<Held>();
  if (!held->finished.try_add(stream) || held->finished.empty()) return;
  for (const auto side : {inputs, outputs}) {
    for (const NamedTensor& named : side) {
      if (is_foreign(named)) held->owners.push_back(named.tensor.storage());
    }
  }
  watch_completion([watched = held.release()] {
    if (!watched->may_go()) return false;
    delete watched;
    return true;
  });
}

}  // namespace tensorbus::detail
