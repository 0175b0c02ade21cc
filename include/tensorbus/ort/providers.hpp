#pragma once

#include <onnxruntime_c_api.h>

#include <map>
#include <mutex>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tensorbus/memory.hpp"
#include "tensorbus/ort/values.hpp"

// Putting a session on a provider, for <tensorbus/ort.hpp> and `Model`. Not public, as values.hpp.

namespace tensorbus::ort::detail {

inline constexpr const char* own_provider_name = "TensorbusExecutionProvider";

using Settings = std::map<std::string, std::string>;

/// Settings as the C API takes them. They must outlive this.
struct SettingArrays {
  explicit SettingArrays(const Settings& settings) {
    for (const auto& [key, value] : settings) {
      keys.push_back(key.c_str());
      values.push_back(value.c_str());
    }
  }
  std::vector<const char*> keys, values;
};

inline std::span<const OrtEpDevice* const> provider_devices(const OrtApi& api, const OrtEnv* env) {
  const OrtEpDevice* const* devices = nullptr;
  std::size_t count = 0;
  check(api, api.GetEpDevices(env, &devices, &count), "list its devices");
  return {devices, count};
}

/// Our provider's entry for `device`. Registers the provider, unless the application has done so.
inline const OrtEpDevice* own_provider_device(const OrtApi& api, OrtEnv* env, Device device) {
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  const auto find = [&]() -> const OrtEpDevice* {
    for (const OrtEpDevice* entry : provider_devices(api, env)) {
      if (std::string_view(api.EpDevice_EpName(entry)) != own_provider_name) continue;
      const char* ordinal = api.GetKeyValue(api.EpDevice_EpMetadata(entry), "device_id");
      if (ordinal && ordinal == std::to_string(device.index())) return entry;
    }
    return nullptr;
  };
  if (const OrtEpDevice* entry = find()) return entry;
  const std::string path = plugin_path("provider");
  const std::string failure =
      message_of(api, api.RegisterExecutionProviderLibrary(env, own_provider_name, path.c_str()));
  if (const OrtEpDevice* entry = find()) return entry;
  const bool lacks_library = failure.find("cannot open shared object") != std::string::npos;
  refuse<Error>("the provider ", path, " does not offer ", device, failure.empty() ? "" : ": ",
                failure, lacks_library ? ". tensorbus's `cuda` extra has NVIDIA's libraries" : "");
}

/// Unlike other providers' graphs, ours follow the bound addresses, so they are on by default.
inline Settings with_graphs(Settings settings) {
  settings.try_emplace("enable_cuda_graph", "1");
  settings.try_emplace("min_num_runs_before_cuda_graph_capture", "0");
  return settings;
}

inline void append_provider(const OrtApi& api, OrtEnv* env, OrtSessionOptions* options,
                            const OrtEpDevice* entry, const Settings& settings) {
  const SettingArrays arrays(settings);
  check(api,
        api.SessionOptionsAppendExecutionProvider_V2(options, env, &entry, 1, arrays.keys.data(),
                                                     arrays.values.data(), settings.size()),
        std::string("use ") + api.EpDevice_EpName(entry));
}

/// Microsoft's two providers for NVIDIA GPUs are set up alike, each by its own five functions.
template <class Options>
void append_on_stream(const OrtApi& api, OrtSessionOptions* session, const Stream& stream,
                      Settings settings, OrtStatus* (*create)(Options**), void (*release)(Options*),
                      auto set_text, auto set_pointer, auto append, std::string_view action) {
  settings["device_id"] = std::to_string(stream.device().index());
  const SettingArrays arrays(settings);
  Options* options = nullptr;
  check(api, create(&options), action);
  const Owned<Options> owner(options, release);
  check(api, set_text(options, arrays.keys.data(), arrays.values.data(), settings.size()), action);
  check(api, set_pointer(options, "user_compute_stream", reinterpret_cast<void*>(stream.handle())),
        action);
  check(api, append(session, options), action);
}

inline void append_cuda(const OrtApi& api, OrtSessionOptions* session, const Stream& stream,
                        const Settings& settings) {
  append_on_stream<OrtCUDAProviderOptionsV2>(
      api, session, stream, settings, api.CreateCUDAProviderOptions, api.ReleaseCUDAProviderOptions,
      api.UpdateCUDAProviderOptions, api.UpdateCUDAProviderOptionsWithValue,
      api.SessionOptionsAppendExecutionProvider_CUDA_V2, "use its CUDA provider");
}

/// With the CUDA provider for the nodes that TensorRT leaves.
inline void append_tensorrt(const OrtApi& api, OrtSessionOptions* session, const Stream& stream,
                            const Settings& settings) {
  append_on_stream<OrtTensorRTProviderOptionsV2>(
      api, session, stream, settings, api.CreateTensorRTProviderOptions,
      api.ReleaseTensorRTProviderOptions, api.UpdateTensorRTProviderOptions,
      api.UpdateTensorRTProviderOptionsWithValue,
      api.SessionOptionsAppendExecutionProvider_TensorRT_V2, "use its TensorRT provider");
  append_cuda(api, session, stream, {});
}

}  // namespace tensorbus::ort::detail
