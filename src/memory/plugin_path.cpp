#include <dlfcn.h>

#include <cstdlib>
#include <filesystem>

#include "tensor/text.hpp"
#include "tensorbus/error.hpp"
#include "tensorbus/memory.hpp"

namespace tensorbus {
namespace {

namespace fs = std::filesystem;

fs::path find_library_folder() {
  Dl_info self{};
  dladdr(reinterpret_cast<void*>(&find_library_folder), &self);
  std::error_code error;
  const fs::path folder = fs::canonical(self.dli_fname ? self.dli_fname : "", error).parent_path();
  // Linked into a program, this code lies in bin/.
  return folder.filename() == "bin" ? folder.parent_path() / "lib" : folder;
}

// Resolved as the library loads, since its path may be relative to a working folder that changes.
const fs::path& library_folder() {
  static const auto* const folder = new fs::path(find_library_folder());
  return *folder;
}
[[gnu::constructor]] void resolve_library_folder() { library_folder(); }

}  // namespace

std::string plugin_path(const std::string& name) {
  const char* chosen = secure_getenv("TENSORBUS_PLUGIN_DIR");
  const bool is_chosen = chosen && *chosen;
  const fs::path folder = is_chosen ? fs::absolute(chosen) : library_folder();
  const fs::path path = folder / ("libtensorbus_" + name + ".so");
  std::error_code error;
  if (folder.empty() || !fs::exists(path, error)) {
    detail::fail<Error>("the ", name, " plugin is not installed: there is no ", path.string(),
                        is_chosen ? " (TENSORBUS_PLUGIN_DIR names that folder)"
                                  : ". Build tensorbus with nvcc on the PATH to get it");
  }
  return path;
}

const char* version() { return TENSORBUS_VERSION; }

}  // namespace tensorbus
