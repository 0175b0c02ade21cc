#pragma once

// A thread that notices when GPU work has finished, so that no caller has to wait for it.
// It polls: a blocking wait could serve only one stream, and a host callback would stall its own.

#include <functional>

#include "memory/deadline.hpp"

namespace tensorbus::detail {

/// Calls `try_finish` on that thread until it returns true. It must neither block nor throw, and
/// should capture no more than two pointers, which `std::function` stores without allocating.
void watch_completion(std::function<bool()> try_finish);

/// Waits for everything that is being watched by now, or until `is_enough()`, which is asked about
/// once a millisecond. Returns false if the time ran out.
bool await_completions(Deadline& deadline, const std::function<bool()>& is_enough = {});

}  // namespace tensorbus::detail
