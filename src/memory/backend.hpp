#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "memory/process.hpp"
#include "tensorbus/device.hpp"

namespace tensorbus::detail {

/// One block of shareable memory, mapped into this process.
class Segment {
 public:
  Segment(const Segment&) = delete;
  Segment& operator=(const Segment&) = delete;
  virtual ~Segment() = default;

  /// Unique within this process, and never used again.
  std::uint64_t id() const { return id_; }
  Device device() const { return device_; }
  std::byte* data() const { return data_; }
  std::size_t size() const { return size_; }
  bool contains(const void* pointer) const {
    return reinterpret_cast<std::uintptr_t>(pointer) - reinterpret_cast<std::uintptr_t>(data_) <
           size_;
  }

  /// What another process maps it by; -1 for a segment that came from one.
  virtual int descriptor() const = 0;
  /// Lets GPUs copy straight from and to host memory. Only the first call costs anything.
  virtual void pin(Device /*gpu*/) {}

 protected:
  Segment(Device device, void* data, std::size_t size);

 private:
  std::uint64_t id_;
  Device device_;
  std::byte* data_;
  std::size_t size_;
};

/// Names a device in every process alike, which its index does not.
using DeviceId = std::uint64_t;
inline constexpr DeviceId host_id = 1;

/// One kind of shareable memory.
class Backend {
 public:
  /// Throws `Error`, with the reason, if this process cannot use `device`.
  static const Backend& of(Device device);

  virtual DeviceId id(Device device) const = 0;
  virtual std::size_t memory_bytes(Device device) const = 0;
  /// A segment's size is a multiple of this.
  virtual std::size_t granularity(Device device) const = 0;

  virtual std::shared_ptr<Segment> create(Device device, std::size_t size) const = 0;
  /// Maps another process's segment, read-only. The descriptor can be closed afterwards.
  virtual std::shared_ptr<Segment> map(Device device, const Descriptor& descriptor,
                                       std::size_t size) const = 0;

 protected:
  ~Backend() = default;
};

const Backend& host_backend();
const Backend& gpu_backend();

/// Throws `Error`, with the reason, if this process does not see that device.
Device device_with_id(DeviceId id);

}  // namespace tensorbus::detail
