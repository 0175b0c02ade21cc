/* The whole contract between tensorbus and a GPU memory plugin: one symbol, which gives one table.
 *
 * Any thread may call any function. None disturbs the caller's current device, or a graph capture
 * on another stream. A stream is the driver's handle, in which 1 is the legacy default stream. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "memory/plugin_kernels.h"

#ifdef __cplusplus
extern "C" {
#endif

#define TENSORBUS_PLUGIN_ABI 2
#define TENSORBUS_PLUGIN_ENTRY "tensorbus_memory_plugin"
#define TENSORBUS_PLUGIN_MAX_RANK 64

/* Null for success; else the cause, valid until this thread's next call. */
typedef const char* TensorbusFailure;

typedef struct TensorbusDevice {
  char description[128];
  uint8_t uuid[16]; /* The same in every process, unlike the index. */
  size_t memory_bytes;
  size_t granularity; /* A block's size is a multiple of this; 0 if there can be none. */
} TensorbusDevice;

/* A copy within one device. Strides count bytes. */
typedef struct TensorbusStridedCopy {
  void* destination;
  const void* source;
  size_t item_bytes;
  size_t rank;
  const int64_t* shape;
  const int64_t* destination_strides;
  const int64_t* source_strides;
} TensorbusStridedCopy;

typedef struct TensorbusMemoryPlugin {
  uint32_t abi;

  /* Called once, first. The version reads as 13000 for 13.0. */
  TensorbusFailure (*start)(int* device_count, int* driver_version);
  TensorbusFailure (*describe)(int device, TensorbusDevice* description);
  /* Gives -1 for host memory. */
  TensorbusFailure (*device_of)(const void* pointer, int* device);

  /* A block lives until its last mapping and descriptor have gone, in whichever process. */
  TensorbusFailure (*create_block)(int device, size_t size, void** data, int* descriptor);
  TensorbusFailure (*map_block_readonly)(int device, int descriptor, size_t size, void** data);
  void (*unmap_block)(int device, void* data, size_t size);

  /* Pins host memory for every device. */
  TensorbusFailure (*pin)(int device, void* data, size_t size, int readonly);
  void (*unpin)(int device, void* data);

  TensorbusFailure (*create_stream)(int device, uintptr_t* stream);
  /* For a stream that is not a default one. */
  TensorbusFailure (*device_of_stream)(uintptr_t stream, int* device);
  void (*destroy_stream)(int device, uintptr_t stream);
  TensorbusFailure (*synchronize_stream)(int device, uintptr_t stream);
  TensorbusFailure (*is_capturing)(int device, uintptr_t stream, int* capturing);
  TensorbusFailure (*is_idle)(int device, uintptr_t stream, int* idle);

  /* Events are pooled by the caller, and never destroyed. */
  TensorbusFailure (*create_event)(int device, void** event);
  TensorbusFailure (*record_event)(int device, void* event, uintptr_t stream);
  TensorbusFailure (*is_reached)(int device, void* event, int* reached);
  TensorbusFailure (*wait_for_event)(int device, uintptr_t stream, void* event);

  /* Either side may be host memory. It launches no kernel. */
  TensorbusFailure (*copy)(int device, void* destination, const void* source, size_t size,
                           uintptr_t stream);
  TensorbusFailure (*copy_strided)(int device, const TensorbusStridedCopy* copy, uintptr_t stream);

  /* Where kernels find host memory that was pinned for writing. */
  TensorbusFailure (*address_of_pinned)(int device, void* data, void** address);
  /* `node` is null, unless the stream is being captured and the caller wants the kernel's node. */
  TensorbusFailure (*launch)(int device, const TensorbusKernel* kernel, uintptr_t stream,
                             void** node);

  TensorbusFailure (*begin_capture)(int device, uintptr_t stream);
  /* The capture is over even if this fails. With a null `graph` it is thrown away. */
  TensorbusFailure (*end_capture)(int device, uintptr_t stream, void** graph);
  /* Gives a node other work of the same kind, from the next launch on. */
  TensorbusFailure (*repoint)(int device, void* graph, void* node, const TensorbusKernel* kernel);
  TensorbusFailure (*launch_graph)(int device, void* graph, uintptr_t stream);
  void (*destroy_graph)(int device, void* graph);

  /* NVTX ranges of the calling thread, which cost next to nothing unless a profiler listens. */
  void (*push_range)(const char* name);
  void (*pop_range)(void);
} TensorbusMemoryPlugin;

__attribute__((visibility("default"))) const TensorbusMemoryPlugin* tensorbus_memory_plugin(void);

#ifdef __cplusplus
}
#endif
