#include "cli/bridge_module.hpp"

#include <dlfcn.h>

#include <filesystem>

#include "tensor/text.hpp"
#include "tensorbus/error.hpp"

namespace tensorbus::cli {

const bridge::Module& load_bridge() {
  namespace fs = std::filesystem;
  // It is a part of this program, so TENSORBUS_PLUGIN_DIR does not move it.
  const fs::path prefix = fs::read_symlink("/proc/self/exe").parent_path().parent_path();
  const fs::path path = prefix / "lib" / "libtensorbus_bridge.so";
  if (!fs::exists(path)) {
    throw Error(
        "this tensorbus was built without the bridge. Install Cyclone DDS 0.10 (Debian and Ubuntu: "
        "cyclonedds-dev; ROS 2: ros-$ROS_DISTRO-cyclonedds), and build tensorbus again");
  }
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  const void* module = library ? dlsym(library, bridge::module_symbol) : nullptr;
  if (!module) {
    detail::fail<Error>("cannot load the bridge: ", dlerror(),
                        ". Install Cyclone DDS 0.10 (Debian and Ubuntu: cyclonedds-dev)");
  }
  return *static_cast<const bridge::Module*>(module);
}

}  // namespace tensorbus::cli
