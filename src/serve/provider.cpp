#include "serve/provider.hpp"

#include <tensorbus_provider.h>

#include <algorithm>
#include <atomic>
#include <cctype>
#include <mutex>

#include "tensor/text.hpp"
#include "tensorbus/ort/providers.hpp"

namespace tensorbus::detail {
namespace {

namespace fs = std::filesystem;
using ort::detail::provider_devices;

static_assert(std::string_view(ort::detail::own_provider_name) == TENSORBUS_PROVIDER_NAME);
static_assert(ort::detail::nvidia_vendor_id == TENSORBUS_PROVIDER_VENDOR_ID);

constexpr std::string_view suffix = "ExecutionProvider";

std::string short_name(std::string_view full) {
  if (full.ends_with(suffix)) full.remove_suffix(suffix.size());
  std::string name(full);
  for (char& c : name) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return name;
}

bool is_path(std::string_view name) {
  return name.find('/') != std::string_view::npos || name.ends_with(".so");
}

/// The devices that a plugin offers. It is registered once, and stays.
std::vector<const OrtEpDevice*> register_plugin(const Runtime& runtime, const std::string& name) {
  static std::mutex mutex;
  static auto& known = *new std::map<fs::path, std::vector<const OrtEpDevice*>>;
  const std::lock_guard lock(mutex);
  std::error_code error;
  const fs::path path = fs::canonical(name, error);
  if (error) fail<Error>("cannot open the provider ", quote(name), ": ", error.message());
  if (!known.contains(path)) {
    const auto listed = provider_devices(runtime.api, runtime.env);
    const std::vector before(listed.begin(), listed.end());
    runtime.check(
        runtime.api.RegisterExecutionProviderLibrary(runtime.env, path.c_str(), path.c_str()),
        concat("load the provider ", quote(name)));
    auto& added = known[path];
    for (const OrtEpDevice* entry : provider_devices(runtime.api, runtime.env)) {
      if (std::ranges::find(before, entry) == before.end()) added.push_back(entry);
    }
  }
  if (known[path].empty()) fail<Error>("the provider ", quote(name), " finds no device here");
  return known[path];
}

/// The device whose memory a plugin's entry uses, if that is a CUDA device; else the CPU.
Device memory_of(const OrtApi& api, const OrtEpDevice* entry) {
  const OrtMemoryInfo* info = api.EpDevice_MemoryInfo(entry, OrtDeviceMemoryType_DEFAULT);
  return info ? ort::detail::device_of(api, info).value_or(Device()) : Device();
}

template <class Function>
Function* provider_function(const char* name) {
  return reinterpret_cast<Function*>(plugin_symbol("provider", name));
}

bool is_on(const std::map<std::string, std::string>& settings, const char* key) {
  const auto found = settings.find(key);
  return found != settings.end() && found->second != "0" && short_name(found->second) != "false";
}

}  // namespace

Provider::Provider(const ModelOptions& options)
    : runtime_(Runtime::get()), settings_(options.provider_options) {
  if (options.precision != "fp32" && options.precision != "fp16" && options.precision != "bf16") {
    fail<ArgumentError>("expected the precision fp32, fp16 or bf16, but got ",
                        quote(options.precision));
  }
  if (settings_.contains("user_compute_stream") || settings_.contains("device_id")) {
    fail<ArgumentError>("a model is given its device when it is made, and its stream when it is ",
                        "run, not by the provider options device_id and user_compute_stream");
  }
  if (options.device) require_device(*options.device);
  const bool on_gpu = options.device && !options.device->is_cpu();
  identify(!options.provider.empty() ? options.provider : on_gpu ? "tensorbus" : "cpu");
  choose_device(options.device);

  if (is_ours()) {
    static std::atomic<std::uint64_t> models{0};
    settings_ = ort::detail::with_graphs(std::move(settings_));
    settings_.try_emplace(TENSORBUS_PROVIDER_PRECISION, options.precision);
    settings_.try_emplace(TENSORBUS_PROVIDER_STATS_ID, concat("tensorbus::Model ", ++models));
  } else if (options.precision != "fp32") {
    fail<ArgumentError>("the precision ", options.precision, " needs the tensorbus provider on a ",
                        "GPU, but this model runs on ", device_, " with the provider ", name_);
  }
  if (is_cpu() && !settings_.empty()) {
    fail<ArgumentError>("the cpu provider has no option ", quote(settings_.begin()->first));
  }
  fixed_addresses_ = options.fixed_addresses || is_on(settings_, "trt_cuda_graph_enable") ||
                     (!is_ours() && is_on(settings_, "enable_cuda_graph"));
  if (kind_ == Kind::cuda || kind_ == Kind::tensorrt || fixed_addresses_) {
    session_stream_ = Stream::create(device_);
  }
}

void Provider::identify(const std::string& asked) {
  const OrtApi& api = runtime_.api;
  if (is_path(asked)) offered_ = register_plugin(runtime_, asked);
  name_ = short_name(offered_.empty() ? asked : api.EpDevice_EpName(offered_.front()));
  if (name_ == "tensorbus") {
    kind_ = Kind::ours;
    return;
  }
  std::string known = "tensorbus";
  for (const std::string& built_in : runtime_.built_in_providers()) {
    known += ", " + short_name(built_in);
    if (!offered_.empty() || short_name(built_in) != name_) continue;
    full_name_ = built_in;
    if (name_ == "cpu") kind_ = Kind::cpu;
    if (name_ == "cuda") kind_ = Kind::cuda;
    if (name_ == "tensorrt") kind_ = Kind::tensorrt;
    return;
  }
  if (offered_.empty()) {  // A plugin that the application has registered?
    for (const OrtEpDevice* entry : provider_devices(api, runtime_.env)) {
      if (short_name(api.EpDevice_EpName(entry)) == name_) offered_.push_back(entry);
    }
  }
  if (offered_.empty()) {
    fail<Error>(
        "there is no provider ", quote(asked), " in ", runtime_.library, ". Name one of ", known,
        ", or the path of a plugin",
        name_ == "cuda" || name_ == "tensorrt" ? "; this one comes with onnxruntime-gpu" : "");
  }
  full_name_ = api.EpDevice_EpName(offered_.front());
}

void Provider::choose_device(std::optional<Device> asked) {
  if (!offered_.empty() && !is_ours()) {
    const auto found = std::ranges::find_if(offered_, [&](const OrtEpDevice* entry) {
      return !asked || memory_of(runtime_.api, entry) == *asked;
    });
    if (found == offered_.end()) fail<Error>("the provider ", name_, " does not offer ", *asked);
    entry_ = *found;
    device_ = memory_of(runtime_.api, entry_);
  } else {
    device_ = asked.value_or(follows_streams() ? Device::cuda() : Device::cpu());
    if (device_.is_cpu() == follows_streams()) {
      fail<ArgumentError>("the provider ", name_, " takes tensors on ",
                          follows_streams() ? "a GPU" : "the CPU", ", not on ", device_);
    }
  }
  require_device(device_);
  if (is_ours()) entry_ = ort::detail::own_provider_device(runtime_.api, runtime_.env, device_);
}

bool Provider::replays_at_any_address() const {
  return is_ours() && !fixed_addresses_ && is_on(settings_, TENSORBUS_PROVIDER_ENABLE_CUDA_GRAPH);
}

void Provider::append_to(OrtSessionOptions* options) const {
  const OrtApi& api = runtime_.api;
  if (entry_) return ort::detail::append_provider(api, runtime_.env, options, entry_, settings_);
  if (kind_ == Kind::cuda)
    return ort::detail::append_cuda(api, options, session_stream_, settings_);
  if (kind_ == Kind::tensorrt) {
    return ort::detail::append_tensorrt(api, options, session_stream_, settings_);
  }
  if (is_cpu()) return;
  const ort::detail::SettingArrays arrays(settings_);
  runtime_.check(
      api.SessionOptionsAppendExecutionProvider(options, full_name_.c_str(), arrays.keys.data(),
                                                arrays.values.data(), settings_.size()),
      "use " + full_name_);
}

Owned<OrtSyncStream> Provider::wrap(const Stream& stream) const {
  const OrtApi& api = runtime_.api;
  OrtSyncStream* wrapper = nullptr;
  if (is_ours()) {
    OrtKeyValuePairs* pairs = nullptr;
    api.CreateKeyValuePairs(&pairs);
    const Owned<OrtKeyValuePairs> owner(pairs, api.ReleaseKeyValuePairs);
    api.AddKeyValuePair(pairs, TENSORBUS_PROVIDER_USER_COMPUTE_STREAM,
                        std::to_string(stream.handle()).c_str());
    runtime_.check(api.CreateSyncStreamForEpDevice(entry_, pairs, &wrapper), "use a stream");
  }
  return {wrapper, api.ReleaseSyncStream};
}

std::vector<std::string> Provider::nodes_left(const OrtSession* session) const {
  std::vector<std::string> nodes;
  if (is_cpu()) return nodes;
  if (auto* describe = is_ours() ? provider_function<decltype(tensorbus_provider_node_left)>(
                                       "tensorbus_provider_node_left")
                                 : nullptr) {
    const char* id = settings_.at(TENSORBUS_PROVIDER_STATS_ID).c_str();
    std::array<char, 512> text{};
    while (describe(id, nodes.size(), text.data(), text.size()) >= 0)
      nodes.emplace_back(text.data());
    return nodes;
  }
  const OrtApi& api = runtime_.api;
  constexpr std::string_view action = "say where its nodes run";
  const OrtEpAssignedSubgraph* const* subgraphs = nullptr;
  std::size_t subgraph_count = 0;
  runtime_.check(api.Session_GetEpGraphAssignmentInfo(session, &subgraphs, &subgraph_count),
                 action);
  for (const OrtEpAssignedSubgraph* subgraph : std::span(subgraphs, subgraph_count)) {
    const char* taker = nullptr;
    const OrtEpAssignedNode* const* taken = nullptr;
    std::size_t count = 0;
    runtime_.check(api.EpAssignedSubgraph_GetEpName(subgraph, &taker), action);
    if (short_name(taker) == name_) continue;
    runtime_.check(api.EpAssignedSubgraph_GetNodes(subgraph, &taken, &count), action);
    for (const OrtEpAssignedNode* node : std::span(taken, count)) {
      const char *type = nullptr, *name = nullptr;
      runtime_.check(api.EpAssignedNode_GetOperatorType(node, &type), action);
      runtime_.check(api.EpAssignedNode_GetName(node, &name), action);
      nodes.push_back(concat(type, ' ', quote(name), ": taken by ", short_name(taker)));
    }
  }
  return nodes;
}

void Provider::add_counts(ModelStats& stats) const {
  if (!is_ours()) return;
  auto* read = provider_function<decltype(tensorbus_provider_stats)>("tensorbus_provider_stats");
  TensorbusProviderStats counts{};
  if (!read || read(settings_.at(TENSORBUS_PROVIDER_STATS_ID).c_str(), &counts, sizeof counts)) {
    fail<Error>("cannot read the provider's counts: it is not the one in ",
                plugin_path("provider"));
  }
  stats.replays += counts.replays;
  stats.captures += counts.captures;
  stats.bytes_copied += counts.bytes_copied;
}

}  // namespace tensorbus::detail
