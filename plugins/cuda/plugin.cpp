// The table of memory/plugin_abi.h, on the CUDA driver.

#include <cstring>
#include <memory>

#include "blocks.hpp"
#include "driver.hpp"
#include "graph.hpp"
#include "ranges.hpp"
#include "strided_copy.hpp"
#include "vision.hpp"

namespace tensorbus::cuda {
namespace {

CUdeviceptr as_address(const void* pointer) { return reinterpret_cast<CUdeviceptr>(pointer); }

int is_ready(CUresult result, const char* call) {
  if (result == CUDA_ERROR_NOT_READY) return 0;
  check(result, call);
  return 1;
}

void describe(int device, TensorbusDevice& description) {
  const CUdevice handle = driver_device(device);
  check(cuDeviceGetName(description.description, sizeof description.description, handle),
        "cuDeviceGetName");
  CUuuid uuid{};
  check(cuDeviceGetUuid_v2(&uuid, handle), "cuDeviceGetUuid");
  std::memcpy(description.uuid, uuid.bytes, sizeof description.uuid);
  check(cuDeviceTotalMem(&description.memory_bytes, handle), "cuDeviceTotalMem");
  description.granularity = block_granularity(device);
}

int device_of(const void* pointer) {
  // Unlike its singular, this call needs no context, and does not fail on unknown memory.
  CUpointer_attribute asked[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
                                 CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL};
  unsigned type = 0;
  int ordinal = -1;
  void* answers[] = {&type, &ordinal};
  check(cuPointerGetAttributes(2, asked, answers, as_address(pointer)), "cuPointerGetAttributes");
  return type == CU_MEMORYTYPE_DEVICE ? ordinal : -1;
}

void pin(int device, void* data, std::size_t size, bool readonly) {
  // Where the GPU cannot pin it (some Jetsons), the driver stages the copy through its own buffer.
  if (!has_attribute(device, readonly ? CU_DEVICE_ATTRIBUTE_READ_ONLY_HOST_REGISTER_SUPPORTED
                                      : CU_DEVICE_ATTRIBUTE_HOST_REGISTER_SUPPORTED)) {
    return;
  }
  const unsigned flags = CU_MEMHOSTREGISTER_PORTABLE |
                         (readonly ? CU_MEMHOSTREGISTER_READ_ONLY : CU_MEMHOSTREGISTER_DEVICEMAP);
  check(cuMemHostRegister(data, size, flags), "cuMemHostRegister");
}

void* address_of_pinned(void* data) {
  CUdeviceptr address = 0;
  check(cuMemHostGetDevicePointer(&address, data, 0), "cuMemHostGetDevicePointer");
  return reinterpret_cast<void*>(address);
}

int device_of_stream(CUstream stream) {
  CUcontext context = nullptr;
  check(cuStreamGetCtx(stream, &context), "cuStreamGetCtx");
  check(cuCtxPushCurrent(context), "cuCtxPushCurrent");
  CUdevice device = 0;
  const CUresult result = cuCtxGetDevice(&device);
  cuCtxPopCurrent(&context);
  check(result, "cuCtxGetDevice");
  int index = 0;
  while (driver_device(index) != device) ++index;
  return index;
}

int is_capturing(CUstream stream) {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  const CUresult result = cuStreamIsCapturing(stream, &status);
  // The legacy stream may not be used while a stream that it waits for is being captured.
  if (result == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT) return 1;
  check(result, "cuStreamIsCapturing");
  return status != CU_STREAM_CAPTURE_STATUS_NONE;
}

constexpr TensorbusMemoryPlugin plugin{
    .abi = TENSORBUS_PLUGIN_ABI,
    .start =
        [](int* device_count, int* driver_version) {
          cuDriverGetVersion(driver_version);
          return guarded([&] { *device_count = start_driver(); });
        },
    .describe = [](int device,
                   TensorbusDevice* result) { return guarded([&] { describe(device, *result); }); },
    .device_of = [](const void* pointer,
                    int* device) { return guarded([&] { *device = device_of(pointer); }); },
    .create_block =
        [](int device, size_t size, void** data, int* descriptor) {
          return guarded_on(device, [&] { *data = create_block(device, size, *descriptor); });
        },
    .map_block_readonly =
        [](int device, int descriptor, size_t size, void** data) {
          return guarded_on(device, [&] { *data = map_block_readonly(device, descriptor, size); });
        },
    .unmap_block = [](int device, void* data,
                      size_t size) { guarded_on(device, [&] { unmap_block(data, size); }); },
    .pin =
        [](int device, void* data, size_t size, int readonly) {
          return guarded_on(device, [&] { pin(device, data, size, readonly != 0); });
        },
    .unpin = [](int device, void* data) { guarded_on(device, [&] { cuMemHostUnregister(data); }); },
    .create_stream =
        [](int device, uintptr_t* handle) {
          return guarded_on(device, [&] {
            CUstream stream = nullptr;
            check(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING), "cuStreamCreate");
            *handle = reinterpret_cast<uintptr_t>(stream);
          });
        },
    .device_of_stream =
        [](uintptr_t stream, int* device) {
          return guarded([&] { *device = device_of_stream(as_stream(stream)); });
        },
    .destroy_stream =
        [](int device, uintptr_t stream) {
          guarded_on(device, [&] { cuStreamDestroy(as_stream(stream)); });
        },
    .synchronize_stream =
        [](int device, uintptr_t stream) {
          return guarded_on(device, [&] {
            check(cuStreamSynchronize(as_stream(stream)), "cuStreamSynchronize");
          });
        },
    .is_capturing =
        [](int device, uintptr_t stream, int* capturing) {
          return guarded_on(device, [&] { *capturing = is_capturing(as_stream(stream)); });
        },
    .is_idle =
        [](int device, uintptr_t stream, int* idle) {
          return guarded_on(
              device, [&] { *idle = is_ready(cuStreamQuery(as_stream(stream)), "cuStreamQuery"); });
        },
    .create_event =
        [](int device, void** handle) {
          return guarded_on(device, [&] {
            CUevent event = nullptr;
            check(cuEventCreate(&event, CU_EVENT_DISABLE_TIMING), "cuEventCreate");
            *handle = event;
          });
        },
    .record_event =
        [](int device, void* event, uintptr_t stream) {
          return guarded_on(device, [&] {
            check(cuEventRecord(static_cast<CUevent>(event), as_stream(stream)), "cuEventRecord");
          });
        },
    .is_reached =
        [](int device, void* event, int* reached) {
          return guarded_on(device, [&] {
            *reached = is_ready(cuEventQuery(static_cast<CUevent>(event)), "cuEventQuery");
          });
        },
    .wait_for_event =
        [](int device, uintptr_t stream, void* event) {
          return guarded_on(device, [&] {
            check(cuStreamWaitEvent(as_stream(stream), static_cast<CUevent>(event), 0),
                  "cuStreamWaitEvent");
          });
        },
    .copy =
        [](int device, void* to, const void* from, size_t size, uintptr_t stream) {
          return guarded_on(device, [&] {
            check(cuMemcpyAsync(as_address(to), as_address(from), size, as_stream(stream)),
                  "cuMemcpyAsync");
          });
        },
    .copy_strided =
        [](int device, const TensorbusStridedCopy* copy, uintptr_t stream) {
          return guarded_on(device, [&] { launch_strided_copy(*copy, as_stream(stream)); });
        },
    .address_of_pinned =
        [](int device, void* data, void** address) {
          return guarded_on(device, [&] { *address = address_of_pinned(data); });
        },
    .launch =
        [](int device, const TensorbusKernel* kernel, uintptr_t stream, void** node) {
          return guarded_on(device, [&] {
            launch_kernel(*kernel, as_stream(stream));
            if (node) *node = last_captured_node(as_stream(stream));
          });
        },
    .begin_capture =
        [](int device, uintptr_t stream) {
          return guarded_on(device, [&] {
            load_kernels();
            begin_capture(as_stream(stream));
          });
        },
    .end_capture =
        [](int device, uintptr_t stream, void** graph) {
          return guarded_on(device, [&] {
            auto captured = std::make_unique<Graph>(as_stream(stream));
            if (!graph) return;
            captured->instantiate();
            *graph = captured.release();
          });
        },
    .repoint =
        [](int device, void* graph, void* node, const TensorbusKernel* kernel) {
          return guarded_on(device, [&] {
            repoint_kernel(*kernel, static_cast<Graph*>(graph)->executable(),
                           static_cast<CUgraphNode>(node));
          });
        },
    .launch_graph =
        [](int device, void* graph, uintptr_t stream) {
          return guarded_on(device, [&] {
            check(cuGraphLaunch(static_cast<Graph*>(graph)->executable(), as_stream(stream)),
                  "cuGraphLaunch");
          });
        },
    .destroy_graph =
        [](int device, void* graph) {
          guarded_on(device, [&] { delete static_cast<Graph*>(graph); });
        },
    .push_range = push_range,
    .pop_range = pop_range,
};

}  // namespace
}  // namespace tensorbus::cuda

const TensorbusMemoryPlugin* tensorbus_memory_plugin() { return &tensorbus::cuda::plugin; }
