#include "ort/memory.hpp"

#include <algorithm>
#include <array>

#include "ort/current_run.hpp"

namespace tensorbus::provider {

Allocator::Allocator(const Api& api, std::unique_ptr<Device> device, int ordinal)
    : OrtAllocator{ORT_API_VERSION},
      device_(std::move(device)),
      info_(api.get<OrtMemoryInfo*>(api->CreateMemoryInfo_V2, TENSORBUS_PROVIDER_MEMORY_NAME,
                                    OrtMemoryInfoDeviceType_GPU, TENSORBUS_PROVIDER_VENDOR_ID,
                                    ordinal, OrtDeviceMemoryType_DEFAULT,
                                    TENSORBUS_PROVIDER_MEMORY_ALIGNMENT, OrtDeviceAllocator),
            api->ReleaseMemoryInfo) {
  Info = [](const OrtAllocator* base) { return static_cast<const Allocator*>(base)->info(); };
  // It throws when memory runs out, as ONNX Runtime's own allocators do: a null result has no
  // cause, and not every caller looks at it.
  Alloc = [](OrtAllocator* base, std::size_t bytes) -> void* {
    if (bytes == 0) return nullptr;
    auto& self = *static_cast<Allocator*>(base);
    void* address = self.device_->allocate(bytes);
    const std::lock_guard lock(self.mutex_);
    self.blocks_.emplace(address, bytes);
    return address;
  };
  Free = [](OrtAllocator* base, void* address) {
    auto& self = *static_cast<Allocator*>(base);
    const std::lock_guard lock(self.mutex_);
    if (self.blocks_.erase(address) > 0) self.device_->free(address);
  };
}

bool Allocator::owns(const void* address) const {
  auto block = blocks_.upper_bound(address);
  if (block == blocks_.begin()) return false;
  --block;
  return address < static_cast<const std::byte*>(block->first) + block->second;
}

void Allocator::protect(const Addresses& addresses, Stream stream) {
  const auto ours = [this](const void* address) { return owns(address); };
  std::unique_lock lock(mutex_);
  if (std::ranges::none_of(addresses.inputs, ours) && std::ranges::none_of(addresses.outputs, ours))
    return;
  lock.unlock();
  if (device_->capture_id(stream) == 0) device_->delay_reuse(stream);
}

Transfer::Transfer(const Api& api, const Allocators& allocators)
    : OrtDataTransferImpl{ORT_API_VERSION}, api_(api), allocators_(allocators) {
  Release = [](OrtDataTransferImpl*) noexcept {};  // the factory owns it
  CanCopy = [](const OrtDataTransferImpl* base, const OrtMemoryDevice* from,
               const OrtMemoryDevice* to) noexcept {
    return static_cast<const Transfer*>(base)->can_copy(from, to);
  };
  CopyTensors = [](OrtDataTransferImpl* base, const OrtValue** from, OrtValue** to,
                   OrtSyncStream** streams, std::size_t count) noexcept {
    const auto& self = *static_cast<Transfer*>(base);
    return self.api_.guard([&] {
      for (std::size_t i = 0; i < count; ++i) {
        std::optional<Stream> stream;
        if (streams != nullptr && streams[i] != nullptr)
          stream = self.api_->SyncStream_GetHandle(streams[i]);
        self.copy(from[i], to[i], stream);
      }
    });
  };
}

Allocator* Transfer::allocator_of(const OrtMemoryDevice* memory) const {
  // Python's bind_input("cuda", ...) names no vendor in a CPU build of ONNX Runtime.
  const std::uint32_t vendor = api_.ep->MemoryDevice_GetVendorId(memory);
  const std::uint32_t ordinal = api_.ep->MemoryDevice_GetDeviceId(memory);
  const bool ours = api_.ep->MemoryDevice_GetDeviceType(memory) == OrtMemoryInfoDeviceType_GPU &&
                    (vendor == TENSORBUS_PROVIDER_VENDOR_ID || vendor == 0) &&
                    ordinal < allocators_.size();
  return ours ? allocators_[ordinal].get() : nullptr;
}

bool Transfer::can_copy(const OrtMemoryDevice* from, const OrtMemoryDevice* to) const {
  const auto on_host = [&](const OrtMemoryDevice* memory) {
    return api_.ep->MemoryDevice_GetDeviceType(memory) == OrtMemoryInfoDeviceType_CPU;
  };
  return allocator_of(from) != nullptr ? on_host(to) || allocator_of(to) != nullptr
                                       : on_host(from) && allocator_of(to) != nullptr;
}

void Transfer::copy(const OrtValue* from, OrtValue* to, std::optional<Stream> stream) const {
  const auto bytes = api_.get<std::size_t>(api_->GetTensorSizeInBytes, from);
  if (bytes != api_.get<std::size_t>(api_->GetTensorSizeInBytes, to)) {
    throw std::invalid_argument("a tensor cannot be copied into one of another size");
  }
  const auto* source = api_.get<const void*>(api_->GetTensorData, from);
  auto* target = api_.get<void*>(api_->GetTensorMutableData, to);
  if (bytes == 0 || source == target) return;
  Allocator* allocator = allocator_of(api_.ep->Value_GetMemoryDevice(to));
  if (allocator == nullptr) allocator = allocator_of(api_.ep->Value_GetMemoryDevice(from));

  if (allocator == nullptr) throw std::logic_error("neither side of a copy is on a GPU");

  if (current_run.stats != nullptr) current_run.stats->bytes_copied += bytes;
  allocator->device().copy(target, source, bytes, stream);
  if (stream) allocator->protect({std::array{source}, std::array{target}}, *stream);
}

}  // namespace tensorbus::provider
