#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "tensorbus/export.hpp"
#include "tensorbus/stream.hpp"
#include "tensorbus/tensor.hpp"

namespace tensorbus {

/// Every tensor that tensorbus allocates starts at a multiple of this.
inline constexpr std::size_t alignment = 256;

/// A contiguous, uninitialised tensor in shareable memory, which any publisher on that device sends
/// without a copy. The memory is pooled, and reused only after the work queued on `stream`.
TENSORBUS_API Tensor allocate(const Dims& shape, DType dtype, Device device = {},
                              const Stream& stream = {});

/// Copies between any two layouts and devices, which may overlap. Shapes and dtypes must be equal.
///
/// With a GPU on either side the copy is queued on `stream`, and the caller does not wait, unless
/// the destination is on the host and no stream is named. tensorbus's host memory is pinned on
/// first use. A tensor's memory is kept until the copy has finished; that of a mere view must stay
/// valid until then. A large copy on the host is shared among threads: see
/// `TENSORBUS_COPY_THREADS`.
TENSORBUS_API void copy(const Tensor& destination, const Tensor& source, const Stream& stream = {});
TENSORBUS_API void copy(const TensorView& destination, const TensorView& source,
                        const Stream& stream = {});

struct DeviceInfo {
  Device device;
  std::string description;  // "NVIDIA H100 80GB HBM3"
  std::size_t memory_bytes = 0;
};

/// One kind of memory, and whether this machine has it.
struct BackendInfo {
  std::string name;                 // "cpu", "cuda"
  std::string library;              // The plugin's file, if it has one and that was found.
  std::string version;              // The driver's, if known.
  std::string problem;              // Why it cannot be used; empty if it can.
  std::vector<DeviceInfo> devices;  // Empty if there is a problem.
};

/// Loads the plugins, and so starts the GPU driver.
TENSORBUS_API std::vector<BackendInfo> backends();

/// Throws `Error`, with the reason, if this process cannot use `device`.
TENSORBUS_API void require_device(Device device);

/// The device whose memory `pointer` points into, as the GPU driver knows it.
TENSORBUS_API Device device_of(const void* pointer);
/// The GPU of a `cudaStream_t`. Every GPU has the default streams, for which this gives the first.
TENSORBUS_API Device device_of_stream(std::uintptr_t handle);

/// The path of a plugin ("cuda", "provider"): beside the library, or in `TENSORBUS_PLUGIN_DIR`.
/// Throws `Error`, saying where it looked.
TENSORBUS_API std::string plugin_path(const std::string& name);

TENSORBUS_API const char* version();

}  // namespace tensorbus
