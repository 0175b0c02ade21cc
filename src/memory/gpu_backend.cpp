#include <array>
#include <cstring>

#include "memory/backend.hpp"
#include "memory/gpu.hpp"
#include "memory/janitor.hpp"
#include "tensor/text.hpp"
#include "tensorbus/error.hpp"

namespace tensorbus::detail {
namespace {

class GpuSegment final : public Segment {
 public:
  GpuSegment(Device device, void* data, std::size_t size, Descriptor descriptor)
      : Segment(device, data, size), descriptor_(std::move(descriptor)) {}

  ~GpuSegment() override {
    if (origin_.is_inherited()) return;
    leave_to_janitor([index = device().index(), data = data(), size = size()] {
      Gpu::instance()->unmap_block(index, data, size);
    });
  }

  int descriptor() const override { return descriptor_.get(); }

 private:
  Descriptor descriptor_;
  Origin origin_;
};

class GpuBackend final : public Backend {
 public:
  DeviceId id(Device device) const override {
    std::array<std::uint64_t, 2> uuid{};
    std::memcpy(uuid.data(), Gpu::of(device).properties(device).uuid, sizeof uuid);
    // The top bit keeps it apart from the host's.
    return (uuid[0] ^ uuid[1]) | std::uint64_t{1} << 63;
  }
  std::size_t memory_bytes(Device device) const override {
    return Gpu::of(device).properties(device).memory_bytes;
  }
  std::size_t granularity(Device device) const override {
    const std::size_t granularity = Gpu::of(device).properties(device).granularity;
    if (granularity == 0) fail<Error>("the driver of ", device, " cannot share its memory");
    return granularity;
  }

  std::shared_ptr<Segment> create(Device device, std::size_t size) const override {
    void* data = nullptr;
    int fd = -1;
    if (const auto failure = Gpu::of(device)->create_block(device.index(), size, &data, &fd)) {
      fail_on_gpu(failure, concat("allocate ", format_bytes(size)).c_str(), device);
    }
    return std::make_shared<GpuSegment>(device, data, size, Descriptor(fd));
  }
  std::shared_ptr<Segment> map(Device device, const Descriptor& descriptor,
                               std::size_t size) const override {
    void* data = nullptr;
    check(Gpu::of(device)->map_block_readonly(device.index(), descriptor.get(), size, &data),
          "map a publisher's memory", device);
    return std::make_shared<GpuSegment>(device, data, size, Descriptor());
  }
};

}  // namespace

const Backend& gpu_backend() {
  static constexpr GpuBackend backend;
  return backend;
}

}  // namespace tensorbus::detail
