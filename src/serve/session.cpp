#include "serve/session.hpp"

#include <onnxruntime_session_options_config_keys.h>
#include <sched.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <fstream>

#include "tensor/text.hpp"

namespace tensorbus::detail {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t max_threads = 4096;

// ONNX Runtime's own choice ignores the affinity mask, and pins each of its threads to a core.
int thread_count(std::size_t asked) {
  if (asked > max_threads) fail<ArgumentError>(asked, " threads are more than ", max_threads);
  if (asked > 0) return static_cast<int>(asked);
  cpu_set_t allowed;
  return sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 0;
}

// The usual mistakes, for which ONNX Runtime only says that parsing failed.
void check_file(const fs::path& path) {
  std::error_code ignored;
  if (fs::is_directory(path, ignored)) throw Error("it is a folder. Name the .onnx file in it");
  if (fs::is_fifo(path, ignored)) throw Error("it is a pipe. Save the model to a file");
  std::ifstream file(path, std::ios::binary);
  if (!file) throw Error(std::strerror(errno));
  std::string start(32, '\0');
  start.resize(file.readsome(start.data(), 32));
  if (fs::file_size(path, ignored) == 0) throw Error("it is empty");
  if (start.starts_with("version https://git-lfs")) {
    throw Error("it is only a Git LFS pointer. Fetch the model with `git lfs pull`");
  }
  if (start.starts_with("PK\3\4")) {
    throw Error("it is a zip archive, as PyTorch's checkpoints are. Export the model to ONNX");
  }
}

Owned<OrtSession> open(const fs::path& path, const ModelOptions& model, const Provider& provider) {
  const Runtime& runtime = Runtime::get();
  const OrtApi& api = runtime.api;
  constexpr std::string_view action = "set up a session";
  OrtSessionOptions* options = nullptr;
  runtime.check(api.CreateSessionOptions(&options), action);
  const Owned<OrtSessionOptions> owner(options, api.ReleaseSessionOptions);
  // Errors come back as statuses, and some are expected: see OutputShapes.
  runtime.check(api.SetSessionLogSeverityLevel(options, ORT_LOGGING_LEVEL_FATAL), action);
  runtime.check(api.SetIntraOpNumThreads(options, thread_count(model.threads)), action);
  // Threads that spin between runs would take the cores of the processes around this one.
  runtime.check(
      api.AddSessionConfigEntry(options, kOrtSessionOptionsConfigAllowIntraOpSpinning, "0"),
      action);
  if (!provider.is_cpu()) {
    runtime.check(
        api.AddSessionConfigEntry(options, kOrtSessionOptionsRecordEpGraphAssignmentInfo, "1"),
        action);
  }
  provider.append_to(options);
  return load_session(path, options);
}

bool runs_all_on_streams(const Session& session) {
  return session.provider.follows_streams() && session.nodes_left.empty();
}

std::optional<Device> sole_device(const Session& session) {
  if (!session.provider.is_cpu() && !runs_all_on_streams(session)) return {};
  return session.provider.device();
}

// A model of nothing but constants leaves no node, and yet gives its provider none.
bool uses_gpu(const Ports& outputs) {
  return std::ranges::any_of(outputs.all(), [](const Port& port) { return !port.device.is_cpu(); });
}

std::vector<std::optional<std::size_t>> find_repeated(const Ports& inputs, const Ports& outputs) {
  std::vector<std::optional<std::size_t>> repeated(outputs.size());
  for (std::size_t output = 0; output < outputs.size(); ++output) {
    const auto input = std::ranges::find(inputs.all(), outputs[output].name, &Port::name);
    if (input != inputs.all().end()) repeated[output] = input - inputs.all().begin();
  }
  return repeated;
}

}  // namespace

Owned<OrtSession> load_session(const fs::path& path, const OrtSessionOptions* options) {
  const Runtime& runtime = Runtime::get();
  const OrtApi& api = runtime.api;
  check_file(path);
  OrtSession* session = nullptr;
  if (OrtStatus* status = api.CreateSession(runtime.env, path.c_str(), options, &session)) {
    const bool unparsed = api.GetErrorCode(status) == ORT_INVALID_PROTOBUF;
    std::string message = plain_message(status);
    if (message.find("External data path does not exist") != std::string::npos) {
      message += ". That file has the model's weights: keep it beside the model";
    }
    throw Error(unparsed ? "it is cut off, damaged, or not an ONNX file" : message);
  }
  return {session, api.ReleaseSession};
}

Session::Session(const fs::path& path, const ModelOptions& options) try
    : provider(options),
      handle(open(path, options, provider)),
      nodes_left(provider.nodes_left(handle.get())),
      inputs(handle.get(), Ports::Side::inputs, sole_device(*this),
             provider.is_ours() ? std::optional(provider.device()) : std::nullopt),
      outputs(handle.get(), Ports::Side::outputs, sole_device(*this)),
      is_asynchronous(runs_all_on_streams(*this) && uses_gpu(outputs)),
      repeated_input(find_repeated(inputs, outputs)) {
} catch (const ArgumentError&) {
  throw;
} catch (const Error& cause) {
  fail<Error>("cannot load the model ", quote(path.native()), ": ", cause.what());
}

}  // namespace tensorbus::detail
