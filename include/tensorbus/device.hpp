#pragma once

#include <cstdint>
#include <iosfwd>
#include <string>
#include <string_view>

#include "tensorbus/export.hpp"

namespace tensorbus {

/// The values are DLPack's.
enum class DeviceKind : std::uint8_t { cpu = 1, cuda = 2 };

/// Where memory lies. The index is this process's own number for a GPU.
class TENSORBUS_API Device {
 public:
  constexpr Device() = default;
  /// From "cpu", "cuda" or "cuda:N". Throws `ArgumentError`; does not check that it exists.
  explicit Device(std::string_view name);
  Device(const char* name) : Device(std::string_view(name)) {}

  static constexpr Device cpu() { return {}; }
  static constexpr Device cuda(int index = 0) { return {DeviceKind::cuda, index}; }

  constexpr DeviceKind kind() const { return kind_; }
  constexpr int index() const { return index_; }
  constexpr bool is_cpu() const { return kind_ == DeviceKind::cpu; }
  std::string name() const;

  friend constexpr bool operator==(Device, Device) = default;

 private:
  constexpr Device(DeviceKind kind, int index) : kind_(kind), index_(index) {}

  DeviceKind kind_ = DeviceKind::cpu;
  int index_ = 0;
};

TENSORBUS_API std::ostream& operator<<(std::ostream& out, Device device);

}  // namespace tensorbus
