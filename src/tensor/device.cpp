#include "tensorbus/device.hpp"

#include <charconv>
#include <ostream>

#include "tensor/text.hpp"
#include "tensorbus/error.hpp"

namespace tensorbus {

Device::Device(std::string_view name) {
  if (name == "cpu") return;
  kind_ = DeviceKind::cuda;
  if (name == "cuda") return;
  constexpr std::string_view prefix = "cuda:";
  if (name.starts_with(prefix)) {
    const char* end = name.data() + name.size();
    const auto parsed = std::from_chars(name.data() + prefix.size(), end, index_);
    if (parsed.ec == std::errc{} && parsed.ptr == end && index_ >= 0) return;
  }
  detail::fail<ArgumentError>(detail::quote(name), " is no device: write cpu, cuda or cuda:N");
}

std::string Device::name() const { return is_cpu() ? "cpu" : "cuda:" + std::to_string(index_); }

std::ostream& operator<<(std::ostream& out, Device device) { return out << device.name(); }

}  // namespace tensorbus
