#include "driver.hpp"

#include <array>
#include <cstdio>
#include <mutex>
#include <stdexcept>
#include <string>

namespace tensorbus::cuda {
namespace {

struct Context {
  std::once_flag retained;
  CUcontext handle = nullptr;
};

// One for each device; never freed, since handles may be dropped during exit.
Context* contexts = nullptr;

// Made only when needed: a context takes time and some hundred MiB of the GPU.
CUcontext primary_context(int device) {
  Context& context = contexts[device];
  std::call_once(context.retained, [&] {
    check(cuDevicePrimaryCtxRetain(&context.handle, driver_device(device)),
          "cuDevicePrimaryCtxRetain");
  });
  return context.handle;
}

}  // namespace

void throw_driver_error(CUresult result, const char* call) {
  const char* name = nullptr;
  const char* meaning = nullptr;
  cuGetErrorName(result, &name);
  cuGetErrorString(result, &meaning);
  throw std::runtime_error(std::string(meaning ? meaning : "unknown error") + " (" +
                           (name ? name : std::to_string(result)) + " from " + call + ")");
}

int start_driver() {
  check(cuInit(0), "cuInit");
  int count = 0;
  check(cuDeviceGetCount(&count), "cuDeviceGetCount");
  contexts = new Context[count];
  return count;
}

CUdevice driver_device(int device) {
  CUdevice handle = 0;
  check(cuDeviceGet(&handle, device), "cuDeviceGet");
  return handle;
}

bool has_attribute(int device, CUdevice_attribute attribute) {
  int value = 0;
  check(cuDeviceGetAttribute(&value, attribute, driver_device(device)), "cuDeviceGetAttribute");
  return value != 0;
}

OnDevice::OnDevice(int device) {
  CUcontext wanted = primary_context(device);
  CUcontext current = nullptr;
  check(cuCtxGetCurrent(&current), "cuCtxGetCurrent");
  if (current != wanted) {
    check(cuCtxPushCurrent(wanted), "cuCtxPushCurrent");
    pushed_ = true;
  }
  cuThreadExchangeStreamCaptureMode(&mode_);
}

OnDevice::~OnDevice() {
  cuThreadExchangeStreamCaptureMode(&mode_);
  if (pushed_) cuCtxPopCurrent(nullptr);
}

TensorbusFailure remember_failure(const std::exception& error) noexcept {
  thread_local std::array<char, 512> text{};
  std::snprintf(text.data(), text.size(), "%s", error.what());
  return text.data();
}

}  // namespace tensorbus::cuda
