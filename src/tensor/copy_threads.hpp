#pragma once

#include <cstddef>
#include <functional>

namespace tensorbus::detail {

/// How many threads may share a copy, the caller included: `TENSORBUS_COPY_THREADS`, or else up to
/// four of the cores that this process may use.
std::size_t copy_thread_limit();

/// Calls `work(part)` once for each part, on the caller and on up to `threads - 1` others. The
/// caller never waits for a thread to start or to be free. `work` must not throw.
void share_among_threads(std::size_t parts, std::size_t threads,
                         const std::function<void(std::size_t)>& work);

}  // namespace tensorbus::detail
