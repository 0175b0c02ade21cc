#pragma once

#include <cstdint>
#include <mutex>
#include <string>
#include <vector>

#include "memory/plugin_abi.h"
#include "tensorbus/device.hpp"
#include "tensorbus/memory.hpp"

namespace tensorbus::detail {

/// The CUDA plugin, loaded and started on first use, and the devices that it found.
class Gpu {
 public:
  /// Throws `Error`, with the reason, unless `device` is a GPU that this process can use.
  static Gpu& of(Device device);
  /// Never throws: `info().problem` says whether it works.
  static Gpu& instance();

  const BackendInfo& info() const { return info_; }
  const TensorbusDevice& properties(Device device) const { return devices_[device.index()]; }
  const TensorbusMemoryPlugin* operator->() const { return plugin_; }

  /// Events are recycled, so their number follows the work in flight and not the messages sent.
  void* take_event(Device device);
  void return_event(Device device, void* event) noexcept;

 private:
  void load();

  std::once_flag loaded_;
  const TensorbusMemoryPlugin* plugin_ = nullptr;
  BackendInfo info_;
  std::vector<TensorbusDevice> devices_;
  std::mutex events_mutex_;
  std::vector<std::vector<void*>> spare_events_;
};

[[noreturn]] void fail_on_gpu(TensorbusFailure failure, const char* action, Device device);

/// Turns a plugin's failure into an `Error`.
inline void check(TensorbusFailure failure, const char* action, Device device) {
  if (failure) fail_on_gpu(failure, action, device);
}

}  // namespace tensorbus::detail
