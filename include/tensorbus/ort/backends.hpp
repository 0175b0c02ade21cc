#pragma once

#include <cstdint>
#include <cstdlib>
#include <string>
#include <string_view>
#include <vector>

#include "tensorbus/error.hpp"
#include "tensorbus/memory.hpp"
#include "tensorbus/stream.hpp"

// The choice of a device. This header needs no ONNX Runtime.

namespace tensorbus::ort {

/// The back ends that this machine has, the most preferred first: "cuda", "cpu".
inline std::vector<std::string> available_backends() {
  std::vector<std::string> names;
  for (const BackendInfo& backend : backends()) {
    if (backend.problem.empty() && backend.name != "cpu") names.push_back(backend.name);
  }
  names.emplace_back("cpu");
  return names;
}

/// What `TENSORBUS_BACKEND` names, else what ROS 2's `ROSIDL_TENSOR_BACKEND` names, else the most
/// preferred. Throws `Error` if the one named is not there.
inline std::string default_backend() {
  for (const char* variable : {"TENSORBUS_BACKEND", "ROSIDL_TENSOR_BACKEND"}) {
    const char* name = std::getenv(variable);
    if (!name || !*name) continue;
    if (std::string_view(name) == "auto") break;
    try {
      require_device(Device(name));
    } catch (const Error& cause) {
      throw Error(std::string(variable) + " names a back end that is not there: " + cause.what());
    }
    return name;
  }
  return available_backends().front();
}

/// The device of a back end ("cpu", "cuda", "cuda:N"), or of the default one ("auto").
/// Throws `ArgumentError` for another name, and `Error` if that device is not there.
inline Device select_device(std::string_view name = "auto") {
  const Device device = name == "auto" ? Device(default_backend()) : Device(name);
  require_device(device);
  return device;
}

/// A stream that the application owns. The CPU's names none.
inline Stream create_stream(Device device = select_device()) { return Stream::create(device); }

/// The application's `cudaStream_t`, which must outlive the sessions and tensors that use it.
inline Stream borrow_stream(std::uintptr_t handle, Device device = select_device()) {
  require_device(device);
  return Stream::borrow(handle, device);
}

inline Stream borrow_stream(void* handle, Device device = select_device()) {
  return borrow_stream(reinterpret_cast<std::uintptr_t>(handle), device);
}

}  // namespace tensorbus::ort
