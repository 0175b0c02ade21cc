#include "memory/gpu.hpp"

#include <dlfcn.h>

#include <atomic>

#include "memory/process.hpp"
#include "tensor/text.hpp"
#include "tensorbus/error.hpp"

namespace tensorbus::detail {
namespace {

// Inherited by a forked child, which is how the child knows.
std::atomic<bool> driver_started{false};

const TensorbusMemoryPlugin* open_plugin(const std::string& path) {
  // Never closed: the driver cannot be unloaded safely.
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (!library) {
    const std::string cause = dlerror();
    if (cause.starts_with("libcuda.so")) fail<Error>("no NVIDIA driver is installed (", cause, ")");
    fail<Error>("the CUDA plugin failed to load: ", cause);
  }
  void* entry = dlsym(library, TENSORBUS_PLUGIN_ENTRY);
  if (!entry) fail<Error>(path, " is no tensorbus plugin: it lacks ", TENSORBUS_PLUGIN_ENTRY);
  const auto* plugin = reinterpret_cast<decltype(&tensorbus_memory_plugin)>(entry)();
  if (plugin->abi != TENSORBUS_PLUGIN_ABI) {
    fail<Error>(path, " has plugin version ", plugin->abi, ", not ", TENSORBUS_PLUGIN_ABI,
                ": install tensorbus again");
  }
  return plugin;
}

}  // namespace

void Gpu::load() {
  if (driver_started) {
    throw Error(
        "CUDA was started before fork(), and does not work in the child; start the process with "
        "`spawn`");
  }
  info_.library = plugin_path("cuda");
  plugin_ = open_plugin(info_.library);
  int count = 0;
  int driver = 0;
  const TensorbusFailure failure = plugin_->start(&count, &driver);
  if (driver) info_.version = concat(driver / 1000, '.', driver % 1000 / 10);
  if (failure) fail<Error>("the NVIDIA driver did not start: ", failure);
  driver_started = true;
  if (count == 0) throw Error("the NVIDIA driver sees no GPU");

  devices_.resize(count);
  spare_events_.resize(count);
  for (int index = 0; index < count; ++index) {
    check(plugin_->describe(index, &devices_[index]), "query the device", Device::cuda(index));
    info_.devices.push_back(
        {Device::cuda(index), devices_[index].description, devices_[index].memory_bytes});
  }
}

Gpu& Gpu::instance() {
  Gpu& gpu = per_process<Gpu>();
  std::call_once(gpu.loaded_, [&] {
    gpu.info_.name = "cuda";
    try {
      gpu.load();
    } catch (const Error& error) {
      gpu.info_.problem = error.what();
      gpu.info_.devices.clear();
    }
  });
  return gpu;
}

Gpu& Gpu::of(Device device) {
  Gpu& gpu = instance();
  if (!gpu.info_.problem.empty()) fail<Error>("cannot use ", device, ": ", gpu.info_.problem);
  const std::size_t count = gpu.devices_.size();
  if (static_cast<std::size_t>(device.index()) >= count) {
    fail<Error>("cannot use ", device, ": this process sees ", count,
                count == 1 ? " GPU, cuda:0" : " GPUs, numbered from 0");
  }
  return gpu;
}

void* Gpu::take_event(Device device) {
  {
    const std::lock_guard lock(events_mutex_);
    auto& spare = spare_events_[device.index()];
    if (!spare.empty()) {
      void* event = spare.back();
      spare.pop_back();
      return event;
    }
  }
  void* event = nullptr;
  check(plugin_->create_event(device.index(), &event), "create an event", device);
  return event;
}

void Gpu::return_event(Device device, void* event) noexcept {
  const std::lock_guard lock(events_mutex_);
  spare_events_[device.index()].push_back(event);
}

void fail_on_gpu(TensorbusFailure failure, const char* action, Device device) {
  fail<Error>("cannot ", action, " on ", device, ": ", failure);
}

}  // namespace tensorbus::detail
