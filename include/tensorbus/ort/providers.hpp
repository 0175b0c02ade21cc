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

inline constexpr std::string_view own_provider_name = "TensorbusExecutionProvider";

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
      if (api.EpDevice_EpName(entry) != own_provider_name) continue;
      const char* ordinal = api.GetKeyValue(api.EpDevice_EpMetadata(entry), "device_id");
      if (ordinal && ordinal == std::to_string(device.index())) return entry;
    }
    return nullptr;
  };
  if (const OrtEpDevice* entry = find()) return entry;
  const std::string path = plugin_path("provider");
  const std::string failure = message_of(
      api, api.RegisterExecutionProviderLibrary(env, own_provider_name.data(), path.c_str()));
  if (const OrtEpDevice* entry = find()) return entry;
  refuse<Error>("the provider ", path, " does not offer ", device, failure.empty() ? "" : ": ",
                failure);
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

/// Microsoft's CUDA provider, on `stream`.
inline void append_cuda(const OrtApi& api, OrtSessionOptions* options, const Stream& stream,
                        Settings settings) {
  constexpr std::string_view action = "use its CUDA provider";
  settings["device_id"] = std::to_string(stream.device().index());
  const SettingArrays arrays(settings);
  OrtCUDAProviderOptionsV2* cuda = nullptr;
  check(api, api.CreateCUDAProviderOptions(&cuda), action);
  const Owned<OrtCUDAProviderOptionsV2> owner(cuda, api.ReleaseCUDAProviderOptions);
  check(api,
        api.UpdateCUDAProviderOptions(cuda, arrays.keys.data(), arrays.values.data(),
                                      settings.size()),
        action);
  check(api,
        api.UpdateCUDAProviderOptionsWithValue(cuda, "user_compute_stream",
                                               reinterpret_cast<void*>(stream.handle())),
        action);
  check(api, api.SessionOptionsAppendExecutionProvider_CUDA_V2(options, cuda), action);
}

/// TensorRT on `stream`, with the CUDA provider for the nodes that it leaves.
inline void append_tensorrt(const OrtApi& api, OrtSessionOptions* options, const Stream& stream,
                            Settings settings) {
  constexpr std::string_view action = "use its TensorRT provider";
  settings["device_id"] = std::to_string(stream.device().index());
  const SettingArrays arrays(settings);
  OrtTensorRTProviderOptionsV2* tensorrt = nullptr;
  check(api, api.CreateTensorRTProviderOptions(&tensorrt), action);
  const Owned<OrtTensorRTProviderOptionsV2> owner(tensorrt, api.ReleaseTensorRTProviderOptions);
  check(api,
        api.UpdateTensorRTProviderOptions(tensorrt, arrays.keys.data(), arrays.values.data(),
                                          settings.size()),
        action);
  check(api,
        api.UpdateTensorRTProviderOptionsWithValue(tensorrt, "user_compute_stream",
                                                   reinterpret_cast<void*>(stream.handle())),
        action);
  check(api, api.SessionOptionsAppendExecutionProvider_TensorRT_V2(options, tensorrt), action);
  append_cuda(api, options, stream, {});
}

}  // namespace tensorbus::ort::detail
