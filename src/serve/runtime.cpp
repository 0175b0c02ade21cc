#include "serve/runtime.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <cstdlib>
#include <mutex>

#include "tensor/text.hpp"
#include "tensorbus/model.hpp"
#include "tensorbus/ort/providers.hpp"

namespace tensorbus {
namespace detail {
namespace {

// The oldest API with all that `Model` calls. Later libraries serve it too.
constexpr std::uint32_t api_version = 24;

struct Loader {
  std::mutex mutex;
  std::string preferred;
};

Loader& loader() {
  static auto* const loader = new Loader;
  return *loader;
}

void* open_named(const std::string& path, std::string_view origin) {
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (!library) fail<Error>("cannot load ONNX Runtime from ", quote(path), origin, ": ", dlerror());
  return library;
}

void* open_library() {
  const char* chosen = secure_getenv("TENSORBUS_ORT_LIBRARY");
  if (chosen && *chosen) return open_named(chosen, ", which TENSORBUS_ORT_LIBRARY names");
  {
    const std::lock_guard lock(loader().mutex);
    if (!loader().preferred.empty()) return open_named(loader().preferred, "");
  }
  // The first name also finds a library that the application is linked to.
  for (const char* name : {"libonnxruntime.so.1", "libonnxruntime.so"}) {
    if (void* library = dlopen(name, RTLD_NOW | RTLD_LOCAL)) return library;
  }
  fail<Error>("ONNX Runtime is not installed (", dlerror(), "). Run `pip install onnxruntime`, ",
              "or set TENSORBUS_ORT_LIBRARY to the path of libonnxruntime.so");
}

Runtime* load() {
  setenv("ORT_DISABLE_TELEMETRY", "1", /*overwrite=*/0);
  void* const entry = dlsym(open_library(), "OrtGetApiBase");
  if (!entry) fail<Error>("that library is not ONNX Runtime: ", dlerror());
  Dl_info file{};
  dladdr(entry, &file);
  const OrtApiBase* base = reinterpret_cast<decltype(&OrtGetApiBase)>(entry)();
  const OrtApi* api = base->GetApi(api_version);
  if (!api) {
    fail<Error>(file.dli_fname, " is ONNX Runtime ", base->GetVersionString(), ", but 1.",
                api_version, " or later is needed");
  }
  OrtEnv* env = nullptr;
  OrtAllocator* allocator = nullptr;
  ort::detail::check(*api, api->CreateEnv(ORT_LOGGING_LEVEL_ERROR, "tensorbus", &env), "start");
  ort::detail::check(*api, api->GetAllocatorWithDefaultOptions(&allocator), "start");
  return new Runtime{*api, env, allocator, file.dli_fname, base->GetVersionString()};
}

/// Where `marker` ends, if it comes after `from` and has text after it; else `from`.
std::size_t past(const std::string& message, std::string_view marker, std::size_t from) {
  const std::size_t at = message.find(marker, from);
  return at != std::string::npos && at + marker.size() < message.size() ? at + marker.size() : from;
}

// As in "/src/file.cc:41 void onnxruntime::f(int) size == 4 was false. ", or with
// "[ONNXRuntimeError] : 2 : INVALID_ARGUMENT : " after the signature.
void erase_source_location(std::string& message) {
  const std::size_t line = std::min(message.find(".cc:"), message.find(".h:"));
  if (line == std::string::npos) return;
  const std::size_t start = message.find('/', message.rfind(' ', line) + 1);
  if (start > line || message.find("onnxruntime::", line) == std::string::npos) return;
  std::size_t end = past(message, " was false. ", line);
  if (end == line) end = past(message, ") ", line);
  if (const std::size_t code = past(message, "[ONNXRuntimeError] : ", end); code != end) {
    end = past(message, " : ", past(message, " : ", code));
  }
  if (end != line) message.erase(start, end - start);
}

}  // namespace

const Runtime& Runtime::get() {
  static const Runtime* const runtime = load();
  return *runtime;
}

std::vector<std::string> Runtime::built_in_providers() const {
  char** names = nullptr;
  int count = 0;
  check(api.GetAvailableProviders(&names, &count), "list its providers");
  std::vector<std::string> providers(names, names + count);
  check(api.ReleaseAvailableProviders(names, count), "list its providers");
  return providers;
}

void* plugin_symbol(const std::string& plugin, const char* name) {
  void* library = dlopen(plugin_path(plugin).c_str(), RTLD_NOW | RTLD_NOLOAD);
  if (!library) return nullptr;
  void* symbol = dlsym(library, name);
  dlclose(library);  // ONNX Runtime keeps it loaded.
  return symbol;
}

std::string plain_message(OrtStatus* status) {
  std::string message = ort::detail::message_of(Runtime::get().api, status);
  std::ranges::replace(message, '\n', ' ');
  erase_source_location(message);
  return message;
}

}  // namespace detail

void set_onnxruntime_library(const std::filesystem::path& library) {
  const std::lock_guard lock(detail::loader().mutex);
  detail::loader().preferred = library;
}

RuntimeInfo onnxruntime_info() {
  RuntimeInfo info;
  const detail::Runtime* runtime = nullptr;
  try {
    runtime = &detail::Runtime::get();
    info = {runtime->library, runtime->version, runtime->built_in_providers()};
  } catch (const Error& error) {
    info.problem = error.what();
  }
  try {
    info.provider_library = plugin_path("provider");
    if (!runtime) throw Error("it needs ONNX Runtime");
    require_device(Device::cuda());
    ort::detail::own_provider_device(runtime->api, runtime->env, Device::cuda());
  } catch (const Error& error) {
    info.provider_problem = error.what();
  }
  return info;
}

}  // namespace tensorbus
