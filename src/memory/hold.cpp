#include "memory/hold.hpp"

#include <memory>

#include "memory/completions.hpp"
#include "memory/fence.hpp"
#include "tensorbus/error.hpp"

namespace tensorbus::detail {

void hold_until_finished(std::vector<Ref<Storage>> owners, const Stream& stream) {
  struct Held {
    std::vector<Ref<Storage>> owners;
    Fence finished;
  };
  if (owners.empty()) return;
  auto held = std::make_unique<Held>();
  if (!held->finished.try_add(stream) || held->finished.empty()) return;
  held->owners = std::move(owners);
  watch_completion([watched = held.release()] {
    try {
      if (!watched->finished.is_reached()) return false;
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): after a fault nothing more runs.
    }
    delete watched;
    return true;
  });
}

}  // namespace tensorbus::detail
