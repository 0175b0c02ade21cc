#pragma once

#include <chrono>
#include <optional>

namespace tensorbus {

/// How long a call may block. No value means no limit; zero means that it never waits.
using Timeout = std::optional<std::chrono::nanoseconds>;

}  // namespace tensorbus
