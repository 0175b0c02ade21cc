#pragma once

#include <cstddef>
#include <vector>

#include "runtime/device.hpp"

namespace tensorbus::provider {

/// Runs a plan on the host, in the plainest way, and throws if the plan breaks a promise of
/// plan.hpp.
void interpret(const Plan& plan, const std::vector<std::vector<std::byte>>& constants,
               const Addresses& addresses);

}  // namespace tensorbus::provider
