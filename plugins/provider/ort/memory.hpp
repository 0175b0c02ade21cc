// The memory that ONNX Runtime itself allocates and copies: unbound outputs, uploaded inputs, and
// what passes between providers.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "ort/api.hpp"
#include "runtime/device.hpp"

namespace tensorbus::provider {

/// One for each device, shared by all sessions.
class Allocator : public OrtAllocator {
 public:
  Allocator(const Api& api, std::unique_ptr<Device> device, int ordinal);

  Device& device() const { return *device_; }
  const OrtMemoryInfo* info() const { return info_.get(); }

  /// Call it after queuing work on these addresses. ONNX Runtime frees a buffer when that work is
  /// queued, not when it is done.
  void protect(const Addresses& addresses, Stream stream);

 private:
  bool owns(const void* address) const;

  std::unique_ptr<Device> device_;
  Api::Owned<OrtMemoryInfo> info_;
  std::mutex mutex_;
  std::map<const void*, std::size_t> blocks_;
};

/// By ordinal.
using Allocators = std::vector<std::unique_ptr<Allocator>>;

class Transfer : public OrtDataTransferImpl {
 public:
  Transfer(const Api& api, const Allocators& allocators);

  const Api& api() const { return api_; }
  /// With no stream, it returns when the copy is done.
  void copy(const OrtValue* from, OrtValue* to, std::optional<Stream> stream) const;

 private:
  /// Null for any memory but that of our GPUs.
  Allocator* allocator_of(const OrtMemoryDevice* memory) const;
  bool can_copy(const OrtMemoryDevice* from, const OrtMemoryDevice* to) const;

  const Api& api_;
  const Allocators& allocators_;
};

}  // namespace tensorbus::provider
