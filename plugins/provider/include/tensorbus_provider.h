/* The contract of libtensorbus_provider.so, a plugin execution provider for ONNX Runtime.
 *
 * Register the library (RegisterExecutionProviderLibrary), pick the OrtEpDevice with this
 * provider's name whose metadata "device_id" is the CUDA ordinal, and append it with the options
 * below (SessionOptionsAppendExecutionProvider_V2). Without a GPU the library offers no device.
 */
#ifndef TENSORBUS_PROVIDER_H
#define TENSORBUS_PROVIDER_H

#include <stddef.h>
#include <stdint.h>

#define TENSORBUS_PROVIDER_NAME "TensorbusExecutionProvider"
#define TENSORBUS_PROVIDER_LIBRARY "libtensorbus_provider.so"

/* Memory is bound without a copy if its OrtMemoryInfo is that of
 *
 *   CreateMemoryInfo_V2(MEMORY_NAME, OrtMemoryInfoDeviceType_GPU, VENDOR_ID, ordinal,
 *                       OrtDeviceMemoryType_DEFAULT, MEMORY_ALIGNMENT, OrtDeviceAllocator)
 *
 * Addresses need only be aligned to the element. Inputs are never written, and may change address
 * on every run. An input may share its memory with an output.
 */
#define TENSORBUS_PROVIDER_MEMORY_NAME "Cuda"
#define TENSORBUS_PROVIDER_VENDOR_ID 0x10DE
#define TENSORBUS_PROVIDER_MEMORY_ALIGNMENT 0

/* Provider options with the meanings, and the defaults, of Microsoft's CUDA provider. */
#define TENSORBUS_PROVIDER_DEVICE_ID "device_id" /* must be that of the OrtEpDevice */
#define TENSORBUS_PROVIDER_ENABLE_CUDA_GRAPH "enable_cuda_graph"                 /* 0 */
#define TENSORBUS_PROVIDER_WARM_UP_RUNS "min_num_runs_before_cuda_graph_capture" /* 2; may be 0 */
#define TENSORBUS_PROVIDER_USER_COMPUTE_STREAM "user_compute_stream" /* a decimal cudaStream_t */
#define TENSORBUS_PROVIDER_HAS_USER_COMPUTE_STREAM "has_user_compute_stream" /* 1: even if null */
#define TENSORBUS_PROVIDER_USE_TF32 "use_tf32"                               /* 1 */
#define TENSORBUS_PROVIDER_CONV_ALGO_SEARCH "cudnn_conv_algo_search"         /* EXHAUSTIVE */

/* Provider options of our own. */
#define TENSORBUS_PROVIDER_PRECISION "precision" /* fp32; fp16 or bf16 narrow float32 nodes */
#define TENSORBUS_PROVIDER_MAX_CACHED_PLANS "max_cached_plans" /* 16 sets of input shapes */
#define TENSORBUS_PROVIDER_STATS_ID "stats_id" /* any text that no other live session uses */
#define TENSORBUS_PROVIDER_PROFILE "profile"   /* 0; 1 times each step on its own */

/* 0; with 1, a kernel of our own does a product only if neither cuDNN nor cuBLASLt does. */
#define TENSORBUS_PROVIDER_PREFER_LIBRARIES "prefer_libraries"

/* Where compiled kernels and tuning results are kept, or "off". The option overrules the
 * environment variable, and that the default, $XDG_CACHE_HOME/tensorbus or ~/.cache/tensorbus. */
#define TENSORBUS_PROVIDER_CACHE_DIR "cache_dir"
#define TENSORBUS_PROVIDER_CACHE_VARIABLE "TENSORBUS_CACHE_DIR"

/* Ways to overlap kernels: 0, 1, or auto (the default), which times the plan with and without. */
#define TENSORBUS_PROVIDER_PARALLEL_BRANCHES "parallel_branches"
#define TENSORBUS_PROVIDER_DEPENDENT_LAUNCH "dependent_launch" /* from Hopper on */
#define TENSORBUS_PROVIDER_PREFETCH_WEIGHTS "prefetch_weights" /* from Hopper on */

/* With graphs on and no warm-up runs, the first run of a set of shapes captures and replays, on any
 * stream, the default ones too. A further capture is made only for a run that would otherwise share
 * scratch memory with one still in progress on another stream or thread.
 *
 * Run options: "gpu_graph_id" = "-1" skips the graph, and
 * "disable_synchronize_execution_providers" = "1" returns without waiting for the GPU.
 *
 * To name the stream of one run, wrap it once by CreateSyncStreamForEpDevice, with the stream
 * option "user_compute_stream" (here "0" is the default stream), and pass that to
 * RunOptionsSetSyncStream. Wrapping is cheap and borrows the stream. ONNX Runtime crashes if a run
 * names a stream although the provider claimed no node of its session.
 */

#ifdef __cplusplus
extern "C" {
#endif

/* Fields are only ever added, at the end. */
typedef struct TensorbusProviderStats {
  uint64_t runs;          /* of the session */
  uint64_t replays;       /* launches of a CUDA graph, the first after each capture included */
  uint64_t captures;      /* CUDA graphs made */
  uint64_t plans;         /* plans made: one for each new set of input shapes */
  uint64_t bytes_copied;  /* by ONNX Runtime during runs: to, from or on the GPU */
  uint64_t nodes_claimed; /* of the model's main graph */
  uint64_t nodes_left;    /* to other providers */
} TensorbusProviderStats;

/* The library exports these; find them with dlsym. Any thread may call them. */

/* Fills `stats`, which has `size` bytes. Returns 0, or -1 if no live session has that id. */
int tensorbus_provider_stats(const char* stats_id, TensorbusProviderStats* stats, size_t size);

/* Describes a node left to other providers, as "Resize 'up1': the operator is not supported".
 * Writes and returns as snprintf does; returns -1 if there is no such session or node. */
int tensorbus_provider_node_left(const char* stats_id, size_t index, char* text, size_t size);

/* With the option "profile": describes a step of the plans that the session has made, with its
 * kernel, and gives its time on its own. Writes and returns as the function above does. */
int tensorbus_provider_step(const char* stats_id, size_t index, char* text, size_t size,
                            double* microseconds);

#ifdef __cplusplus
}
#endif

#endif
