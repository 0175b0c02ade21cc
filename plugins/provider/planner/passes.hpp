// What the planner does to the steps once every node is lowered, in this order.
#pragma once

#include "planner/builder.hpp"

namespace tensorbus::provider {

/// Drops the steps whose results nothing reads, and merges steps into those that alone read them.
void fuse_steps(Builder& builder);

/// Gives each arena buffer an offset. Buffers that are never alive together may share bytes.
void place_in_arena(Plan& plan);

}  // namespace tensorbus::provider
