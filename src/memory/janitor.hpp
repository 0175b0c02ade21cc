#pragma once

#include <functional>

namespace tensorbus::detail {

/// Runs `chore` soon, on a thread that nobody waits for. The driver may wait for the whole GPU when
/// it unmaps or unpins memory, and segments are dropped under the locks of hand-offs.
/// Chores that are left when the process exits are not run.
void leave_to_janitor(std::function<void()> chore) noexcept;

}  // namespace tensorbus::detail
