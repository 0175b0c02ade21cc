#pragma once

#include <cuda.h>

#include <cstdint>
#include <exception>

#include "memory/plugin_abi.h"

namespace tensorbus::cuda {

[[noreturn]] void throw_driver_error(CUresult result, const char* call);

inline void check(CUresult result, const char* call) {
  if (result != CUDA_SUCCESS) throw_driver_error(result, call);
}

inline CUstream as_stream(std::uintptr_t handle) { return reinterpret_cast<CUstream>(handle); }

/// Starts the driver, and returns how many devices it has.
int start_driver();
CUdevice driver_device(int device);
bool has_attribute(int device, CUdevice_attribute attribute);

/// Makes a device's primary context current, which is the one that applications use. It also lifts
/// the ban that a graph capture elsewhere puts on allocations and queries: ours are not part of it.
class OnDevice {
 public:
  explicit OnDevice(int device);
  OnDevice(const OnDevice&) = delete;
  OnDevice& operator=(const OnDevice&) = delete;
  ~OnDevice();

 private:
  bool pushed_ = false;
  CUstreamCaptureMode mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
};

TensorbusFailure remember_failure(const std::exception& error) noexcept;

/// The plugin's boundary: exceptions inside, a failure outside.
template <class Body>
TensorbusFailure guarded(Body body) noexcept {
  try {
    body();
    return nullptr;
  } catch (const std::exception& error) {
    return remember_failure(error);
  }
}

template <class Body>
TensorbusFailure guarded_on(int device, Body body) noexcept {
  return guarded([&] {
    const OnDevice on_device(device);
    body();
  });
}

}  // namespace tensorbus::cuda
