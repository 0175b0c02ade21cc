#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <mutex>
#include <optional>

#include "memory/backend.hpp"
#include "memory/gpu.hpp"
#include "memory/janitor.hpp"
#include "memory/shared_file.hpp"

namespace tensorbus::detail {
namespace {

class HostSegment final : public Segment {
 public:
  explicit HostSegment(SharedFile file)
      : Segment(Device::cpu(), file.data(), file.size()), file_(std::move(file)) {}

  ~HostSegment() override {
    if (!pinned_for_ || origin_.is_inherited()) return;
    leave_to_janitor(
        [index = pinned_for_->index(), file = std::make_shared<SharedFile>(std::move(file_))] {
          Gpu::instance()->unpin(index, file->data());
        });
  }

  int descriptor() const override { return file_.descriptor().get(); }

  void pin(Device gpu) override {
    if (origin_.is_inherited()) return;
    const std::lock_guard lock(mutex_);
    if (pinned_for_) return;
    check(Gpu::of(gpu)->pin(gpu.index(), data(), size(), !file_.descriptor()), "pin host memory",
          gpu);
    pinned_for_ = gpu;
  }

 private:
  SharedFile file_;
  Origin origin_;
  std::mutex mutex_;
  std::optional<Device> pinned_for_;
};

class HostBackend final : public Backend {
 public:
  DeviceId id(Device /*device*/) const override { return host_id; }
  std::size_t memory_bytes(Device device) const override {
    std::size_t bytes = sysconf(_SC_PHYS_PAGES) * granularity(device);
    // A container's limit, under either version of cgroups. Passing it would get the process
    // killed.
    for (const char* path :
         {"/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"}) {
      if (std::size_t limit = 0; std::ifstream(path) >> limit) bytes = std::min(bytes, limit);
    }
    return bytes;
  }
  std::size_t granularity(Device /*device*/) const override { return sysconf(_SC_PAGESIZE); }

  std::shared_ptr<Segment> create(Device /*device*/, std::size_t size) const override {
    return std::make_shared<HostSegment>(
        SharedFile::create("tensorbus-segment", size, SharedFile::Writers::creator));
  }
  std::shared_ptr<Segment> map(Device /*device*/, const Descriptor& descriptor,
                               std::size_t size) const override {
    return std::make_shared<HostSegment>(
        SharedFile::map(descriptor, size, SharedFile::Writers::creator));
  }
};

}  // namespace

const Backend& host_backend() {
  static constexpr HostBackend backend;
  return backend;
}

}  // namespace tensorbus::detail
