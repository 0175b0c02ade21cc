#include "cuda/nvrtc.hpp"

#include <dlfcn.h>
#include <nvrtc.h>

#include <algorithm>
#include <array>
#include <memory>
#include <stdexcept>
#include <vector>

#include "kernels/kernel.hpp"
#include "runtime/disk_cache.hpp"
#include "tensor/text.hpp"

namespace tensorbus::provider::cuda {
namespace {

// Expressions round after each operation, as on a CPU; the kernels say fmaf where they want it.
constexpr std::array fixed_options{"--std=c++20", "--fmad=false", "--minimal",
                                   "--device-as-default-execution-space", "--disable-warnings"};

void check(nvrtcResult status) {
  if (status != NVRTC_SUCCESS)
    detail::fail<std::runtime_error>("cannot compile a kernel: ", nvrtcGetErrorString(status));
}

std::string version() {
  int major = 0;
  int minor = 0;
  check(nvrtcVersion(&major, &minor));
  return std::to_string(major) + '.' + std::to_string(minor);
}

/// NVRTC opens this library by its name alone, and some releases do not look beside themselves.
bool preload_builtins() {
  Dl_info found{};
  if (dladdr(reinterpret_cast<void*>(&nvrtcVersion), &found) == 0) return false;
  const auto path =
      std::filesystem::path(found.dli_fname).parent_path() / ("libnvrtc-builtins.so." + version());
  return dlopen(path.c_str(), RTLD_NOW) != nullptr;
}

/// The newest architecture that NVRTC knows and the GPU can run.
int architecture_for(int capability) {
  int count = 0;
  check(nvrtcGetNumSupportedArchs(&count));
  std::vector<int> known(count);
  check(nvrtcGetSupportedArchs(known.data()));
  std::erase_if(known, [&](int architecture) { return architecture > capability; });
  if (capability < 75 || known.empty()) {
    detail::fail<std::runtime_error>("the GPU has compute capability ", capability / 10, '.',
                                     capability % 10, ", and the provider needs 7.5 or later");
  }
  return std::ranges::max(known);
}

std::string read(nvrtcProgram program, decltype(&nvrtcGetPTXSize) get_size,
                 decltype(&nvrtcGetPTX) get) {
  std::size_t size = 0;
  check(get_size(program, &size));
  std::string bytes(size, '\0');
  check(get(program, bytes.data()));
  return bytes;
}

}  // namespace

std::string compile(const std::string& source, int capability) {
  [[maybe_unused]] static const bool preloaded = preload_builtins();
  std::vector<const char*> names;
  std::vector<const char*> texts;
  for (const auto& [name, text] : device_headers()) {
    names.push_back(name);
    texts.push_back(text);
  }
  nvrtcProgram program = nullptr;
  check(nvrtcCreateProgram(&program, source.c_str(), "step.cu", static_cast<int>(names.size()),
                           texts.data(), names.data()));
  const std::unique_ptr<nvrtcProgram, decltype(&nvrtcDestroyProgram)> owner(&program,
                                                                            nvrtcDestroyProgram);
  const int architecture = architecture_for(capability);
  const bool is_native = architecture == capability;
  std::string target = (is_native ? "-arch=sm_" : "-arch=compute_") + std::to_string(architecture);
  if (has_warp_groups(capability)) target += 'a';
  std::vector<const char*> options(fixed_options.begin(), fixed_options.end());
  options.push_back(target.c_str());
  // From release 13 on it would keep a second cache of its own, in the user's home folder.
  if (std::stoi(version()) >= 13) options.push_back("--no-cache");
  const nvrtcResult status =
      nvrtcCompileProgram(program, static_cast<int>(options.size()), options.data());
  if (status != NVRTC_SUCCESS) {
    const std::string messages = read(program, nvrtcGetProgramLogSize, nvrtcGetProgramLog);
    detail::fail<std::runtime_error>("cannot compile a kernel: ", nvrtcGetErrorString(status), '\n',
                                     messages.c_str());
  }
  return is_native ? read(program, nvrtcGetCUBINSize, nvrtcGetCUBIN)
                   : read(program, nvrtcGetPTXSize, nvrtcGetPTX);
}

std::string compiler_identity() {
  std::string given;
  for (const char* option : fixed_options) given += option;
  for (const Header& header : device_headers()) given += header.text;
  return "NVRTC " + version() + ", kernels " + digest_of(given);
}

}  // namespace tensorbus::provider::cuda
