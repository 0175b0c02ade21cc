#include "blocks.hpp"

#include <fcntl.h>

#include "driver.hpp"

namespace tensorbus::cuda {
namespace {

constexpr auto handle_type = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;

CUmemAllocationProp block_properties(int device) {
  CUmemAllocationProp properties{};
  properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
  properties.requestedHandleTypes = handle_type;
  properties.location = {CU_MEM_LOCATION_TYPE_DEVICE, device};
  return properties;
}

/// A mapping keeps its block alive, so the handle is needed only until there is one.
struct Handle {
  Handle() = default;
  Handle(const Handle&) = delete;
  Handle& operator=(const Handle&) = delete;
  ~Handle() {
    if (value) cuMemRelease(value);
  }
  CUmemGenericAllocationHandle value = 0;
};

void* map(const Handle& handle, int device, std::size_t size, CUmemAccess_flags access) {
  CUdeviceptr address = 0;
  check(cuMemAddressReserve(&address, size, 0, 0, 0), "cuMemAddressReserve");
  if (const CUresult result = cuMemMap(address, size, 0, handle.value, 0)) {
    cuMemAddressFree(address, size);
    throw_driver_error(result, "cuMemMap");
  }
  auto* data = reinterpret_cast<void*>(address);
  const CUmemAccessDesc granted{{CU_MEM_LOCATION_TYPE_DEVICE, device}, access};
  if (const CUresult result = cuMemSetAccess(address, size, &granted, 1)) {
    unmap_block(data, size);
    throw_driver_error(result, "cuMemSetAccess");
  }
  return data;
}

}  // namespace

std::size_t block_granularity(int device) {
  if (!has_attribute(device, CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED) ||
      !has_attribute(device, CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED)) {
    return 0;
  }
  const CUmemAllocationProp properties = block_properties(device);
  std::size_t granularity = 0;
  check(cuMemGetAllocationGranularity(&granularity, &properties, CU_MEM_ALLOC_GRANULARITY_MINIMUM),
        "cuMemGetAllocationGranularity");
  return granularity;
}

void* create_block(int device, std::size_t size, int& descriptor) {
  const CUmemAllocationProp properties = block_properties(device);
  Handle handle;
  check(cuMemCreate(&handle.value, size, &properties, 0), "cuMemCreate");
  void* data = map(handle, device, size, CU_MEM_ACCESS_FLAGS_PROT_READWRITE);
  if (const CUresult result =
          cuMemExportToShareableHandle(&descriptor, handle.value, handle_type, 0)) {
    unmap_block(data, size);
    throw_driver_error(result, "cuMemExportToShareableHandle, which needs a free file descriptor");
  }
  fcntl(descriptor, F_SETFD, FD_CLOEXEC);
  return data;
}

void* map_block_readonly(int device, int descriptor, std::size_t size) {
  Handle handle;
  auto* shareable = reinterpret_cast<void*>(static_cast<std::intptr_t>(descriptor));
  check(cuMemImportFromShareableHandle(&handle.value, shareable, handle_type),
        "cuMemImportFromShareableHandle");
  return map(handle, device, size, CU_MEM_ACCESS_FLAGS_PROT_READ);
}

void unmap_block(void* data, std::size_t size) noexcept {
  const auto address = reinterpret_cast<CUdeviceptr>(data);
  cuMemUnmap(address, size);
  cuMemAddressFree(address, size);
}

}  // namespace tensorbus::cuda
