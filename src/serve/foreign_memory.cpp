#include "serve/foreign_memory.hpp"

#include "memory/hold.hpp"
#include "memory/tracked_storage.hpp"

namespace tensorbus::detail {

void hold_foreign_memory(std::span<const NamedTensor> inputs, std::span<const NamedTensor> outputs,
                         const Stream& stream) {
  std::vector<Ref<Storage>> owners;
  for (const auto side : {inputs, outputs}) {
    for (const auto& [name, tensor] : side) {
      // Host memory reaches a GPU by a copy, which holds it.
      if (!tensor.device().is_cpu() && tensor.storage() && !TrackedStorage::of(tensor)) {
        owners.push_back(tensor.storage());
      }
    }
  }
  hold_until_finished(std::move(owners), stream);
}

}  // namespace tensorbus::detail
