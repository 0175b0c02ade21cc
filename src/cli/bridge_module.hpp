#pragma once

#include "ros/bridge/bridge.hpp"

namespace tensorbus::cli {

/// Loads the bridge, and Cyclone DDS with it. Throws `Error`, saying what to install.
const bridge::Module& load_bridge();

}  // namespace tensorbus::cli
