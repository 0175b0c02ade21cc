// The library's entry points: what ONNX Runtime gets when it registers the provider.
#include <algorithm>

#include "ort/copy_kernels.hpp"
#include "ort/provider.hpp"
#include "ort/sync_stream.hpp"
#include "tensor/text.hpp"

namespace tensorbus::provider {
namespace {

using detail::fail;

constexpr std::string_view option_prefix = "ep.tensorbusexecutionprovider.";

Api::Owned<OrtKeyValuePairs> device_id_entry(const Api& api, std::size_t ordinal) {
  OrtKeyValuePairs* pairs = nullptr;
  api->CreateKeyValuePairs(&pairs);
  api->AddKeyValuePair(pairs, TENSORBUS_PROVIDER_DEVICE_ID, std::to_string(ordinal).c_str());
  return Api::own(pairs, api->ReleaseKeyValuePairs);
}

class Factory : public OrtEpFactory {
 public:
  Factory(const OrtApi& api, const OrtLogger* logger);

 private:
  static Factory& self(OrtEpFactory* base) { return *static_cast<Factory*>(base); }

  void add_devices(const OrtLogger* logger);
  OrtEpDevice* offer(std::size_t ordinal);
  Provider* create_provider(std::span<const OrtHardwareDevice* const> devices,
                            const OrtSessionOptions* session_options, const OrtLogger* logger);
  Allocator& allocator_of(const OrtMemoryDevice* memory) {
    return *allocators_.at(api_.ep->MemoryDevice_GetDeviceId(memory));
  }
  OrtSyncStreamImpl* create_stream(const OrtMemoryDevice* memory, const OrtKeyValuePairs* options);

  const Api api_;
  Allocators allocators_;
  std::vector<Api::Owned<OrtHardwareDevice>> hardware_;
  Transfer transfer_{api_, allocators_};
  Api::Owned<OrtKernelRegistry> copy_kernels_ = register_copy_kernels(transfer_);
};

Factory::Factory(const OrtApi& api, const OrtLogger* logger)
    : OrtEpFactory{ORT_API_VERSION}, api_(api) {
  add_devices(logger);
  GetName = [](const OrtEpFactory*) noexcept { return TENSORBUS_PROVIDER_NAME; };
  GetVendor = [](const OrtEpFactory*) noexcept { return "tensorbus"; };
  GetVendorId = [](const OrtEpFactory*) noexcept -> std::uint32_t {
    return TENSORBUS_PROVIDER_VENDOR_ID;
  };
  GetVersion = [](const OrtEpFactory*) noexcept { return TENSORBUS_VERSION; };
  IsStreamAware = [](const OrtEpFactory*) noexcept { return true; };
  GetSupportedDevices = [](OrtEpFactory* base, const OrtHardwareDevice* const*, std::size_t,
                           OrtEpDevice** offers, std::size_t room, std::size_t* count) noexcept {
    return self(base).api_.guard([&] {
      for (*count = 0; *count < std::min(room, self(base).hardware_.size()); ++*count) {
        offers[*count] = self(base).offer(*count);
      }
    });
  };
  CreateEp = [](OrtEpFactory* base, const OrtHardwareDevice* const* devices,
                const OrtKeyValuePairs* const*, std::size_t count, const OrtSessionOptions* options,
                const OrtLogger* session_logger, OrtEp** provider) noexcept {
    return self(base).api_.guard(
        [&] { *provider = self(base).create_provider({devices, count}, options, session_logger); });
  };
  ReleaseEp = [](OrtEpFactory*, OrtEp* provider) noexcept {
    delete static_cast<Provider*>(provider);
  };
  CreateAllocator = [](OrtEpFactory* base, const OrtMemoryInfo* info, const OrtKeyValuePairs*,
                       OrtAllocator** allocator) noexcept {
    const Api& ort = self(base).api_;
    return ort.guard(
        [&] { *allocator = &self(base).allocator_of(ort.ep->MemoryInfo_GetMemoryDevice(info)); });
  };
  ReleaseAllocator = [](OrtEpFactory*, OrtAllocator*) noexcept {};  // they go with this
  CreateDataTransfer = [](OrtEpFactory* base,
                          OrtDataTransferImpl** transfer) noexcept -> OrtStatus* {
    *transfer = &self(base).transfer_;
    return nullptr;
  };
  CreateSyncStreamForDevice = [](OrtEpFactory* base, const OrtMemoryDevice* memory,
                                 const OrtKeyValuePairs* options,
                                 OrtSyncStreamImpl** stream) noexcept {
    return self(base).api_.guard([&] { *stream = self(base).create_stream(memory, options); });
  };
}

// CUDA's list, not ONNX Runtime's, which misses GPUs in some containers, on WSL and on Jetson.
void Factory::add_devices(const OrtLogger* logger) {
  std::string problem;
  for (std::unique_ptr<Device>& device : find_devices(problem)) {
    const auto ordinal = static_cast<int>(allocators_.size());
    allocators_.push_back(std::make_unique<Allocator>(api_, std::move(device), ordinal));
    hardware_.emplace_back(
        api_.get<OrtHardwareDevice*>(api_.ep->CreateHardwareDevice, OrtHardwareDeviceType_GPU,
                                     TENSORBUS_PROVIDER_VENDOR_ID, ordinal, "NVIDIA",
                                     device_id_entry(api_, ordinal).get()),
        api_.ep->ReleaseHardwareDevice);
  }
  if (allocators_.empty())
    api_.log(logger, ORT_LOGGING_LEVEL_WARNING, TENSORBUS_PROVIDER_NAME " has no GPU: " + problem);
}

OrtEpDevice* Factory::offer(std::size_t ordinal) {
  const auto entry = device_id_entry(api_, ordinal);
  auto device = Api::own(api_.get<OrtEpDevice*>(api_.ep->CreateEpDevice, this,
                                                hardware_[ordinal].get(), entry.get(), entry.get()),
                         api_.ep->ReleaseEpDevice);
  api_.check(api_.ep->EpDevice_AddAllocatorInfo(device.get(), allocators_[ordinal]->info()));
  return device.release();
}

Provider* Factory::create_provider(std::span<const OrtHardwareDevice* const> devices,
                                   const OrtSessionOptions* session_options,
                                   const OrtLogger* logger) {
  if (devices.size() != 1)
    fail<std::invalid_argument>("a session takes one GPU, not ", devices.size());
  const auto ordinal = static_cast<int>(api_->HardwareDevice_DeviceId(devices[0]));
  const auto entries =
      Api::own(api_.get<OrtKeyValuePairs*>(api_->GetSessionOptionsConfigEntries, session_options),
               api_->ReleaseKeyValuePairs);
  Options options = parse_options(entries_of(api_, entries.get(), option_prefix));
  if (options.device_id.value_or(ordinal) != ordinal) {
    fail<std::invalid_argument>(
        "device_id is ", *options.device_id, ", but the session was given GPU ", ordinal, " of ",
        allocators_.size(), "; pick the OrtEpDevice whose metadata has that device_id");
  }
  return new Provider(api_, *allocators_.at(ordinal), copy_kernels_.get(), std::move(options),
                      logger);
}

OrtSyncStreamImpl* Factory::create_stream(const OrtMemoryDevice* memory,
                                          const OrtKeyValuePairs* options) {
  std::optional<Stream> borrowed;
  for (const auto& [key, value] : entries_of(api_, options)) {
    if (key != TENSORBUS_PROVIDER_USER_COMPUTE_STREAM) {
      fail<std::invalid_argument>("there is no stream option ", detail::quote(key),
                                  "; the only one is " TENSORBUS_PROVIDER_USER_COMPUTE_STREAM);
    }
    borrowed = parse_stream(value);
  }
  return create_sync_stream(api_, allocator_of(memory).device(), borrowed);
}

}  // namespace
}  // namespace tensorbus::provider

using tensorbus::provider::Factory;

extern "C" [[gnu::visibility("default")]] OrtStatus* CreateEpFactories(
    const char*, const OrtApiBase* base, const OrtLogger* logger, OrtEpFactory** factories,
    std::size_t room, std::size_t* count) {
  const OrtApi* api = base->GetApi(ORT_API_VERSION);
  if (api == nullptr) {
    const std::string text =
        tensorbus::detail::concat(TENSORBUS_PROVIDER_NAME " needs ONNX Runtime 1.", ORT_API_VERSION,
                                  " or later, not ", base->GetVersionString());
    return base->GetApi(1)->CreateStatus(ORT_FAIL, text.c_str());
  }
  *count = 0;
  return tensorbus::provider::Api(*api).guard([&] {
    if (room > 0) factories[0] = new Factory(*api, logger);
    *count = std::min<std::size_t>(room, 1);
  });
}

extern "C" [[gnu::visibility("default")]] OrtStatus* ReleaseEpFactory(OrtEpFactory* factory) {
  delete static_cast<Factory*>(factory);
  return nullptr;
}
