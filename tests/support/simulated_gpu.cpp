#include "support/simulated_gpu.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "memory/plugin_abi.h"
#include "support/simulated_queue.hpp"
#include "support/simulated_vision.hpp"

namespace {

using tensorbus::testing::Queue;
using tensorbus::testing::SimulatedGraph;

struct Event {
  Queue* queue = nullptr;
  std::uint64_t count = 0;
};

struct Block {
  std::size_t size;
  int device;
};

struct State {
  std::mutex mutex;
  std::deque<Queue> queues = std::deque<Queue>(1);  // The first is the default stream.
  std::deque<Event> events;
  std::map<const std::byte*, Block> blocks;
  std::atomic<int> pins{0};
  std::atomic<bool> faulted{false};
};
State& state = *new State;
thread_local std::string ranges;

Queue& queue_of(std::uintptr_t stream) {
  if (stream > 2) return *reinterpret_cast<Queue*>(stream);
  const std::lock_guard lock(state.mutex);
  return state.queues.front();
}

TensorbusFailure health() { return state.faulted ? "a simulated fault" : nullptr; }

TensorbusFailure map_block(int device, int fd, std::size_t size, int protection, void** data) {
  *data = mmap(nullptr, size, protection, MAP_SHARED, fd, 0);
  if (*data == MAP_FAILED) return "mmap failed";
  const std::lock_guard lock(state.mutex);
  state.blocks[static_cast<std::byte*>(*data)] = {size, device};
  return nullptr;
}

int device_of(const void* pointer) {
  const auto* byte = static_cast<const std::byte*>(pointer);
  const std::lock_guard lock(state.mutex);
  auto block = state.blocks.upper_bound(byte);
  if (block == state.blocks.begin()) return -1;
  --block;
  return byte < block->first + block->second.size ? block->second.device : -1;
}

struct Axis {
  std::int64_t extent;
  std::int64_t to_stride;
  std::int64_t from_stride;
};

void copy_axes(std::byte* to, const std::byte* from, std::size_t item,
               const std::vector<Axis>& axes, std::size_t depth) {
  if (depth == axes.size()) {
    std::memcpy(to, from, item);
    return;
  }
  const Axis& axis = axes[depth];
  for (std::int64_t i = 0; i < axis.extent; ++i) {
    copy_axes(to + i * axis.to_stride, from + i * axis.from_stride, item, axes, depth + 1);
  }
}

std::function<void()> work_of(const TensorbusKernel& kernel) {
  return [kernel] { tensorbus::testing::run_on_host(kernel); };
}

constexpr TensorbusMemoryPlugin plugin{
    .abi = TENSORBUS_PLUGIN_ABI,
    .start = [](int* count, int* version) -> TensorbusFailure {
      const char* wanted = std::getenv("SIMULATED_GPUS");
      *count = wanted ? static_cast<int>(std::strtol(wanted, nullptr, 10)) : 2;
      *version = 13000;
      return nullptr;
    },
    .describe = [](int device, TensorbusDevice* result) -> TensorbusFailure {
      *result = {"Simulated GPU", {static_cast<uint8_t>(device)}, size_t{4} << 30, size_t{2} << 20};
      return nullptr;
    },
    .device_of = [](const void* pointer, int* device) -> TensorbusFailure {
      *device = device_of(pointer);
      return nullptr;
    },
    .create_block = [](int device, size_t size, void** data, int* fd) -> TensorbusFailure {
      *fd = memfd_create("tensorbus-simulated-gpu", MFD_CLOEXEC);
      if (*fd < 0 || ftruncate(*fd, static_cast<off_t>(size)) != 0) return "memfd_create failed";
      return map_block(device, *fd, size, PROT_READ | PROT_WRITE, data);
    },
    .map_block_readonly = [](int device, int fd, size_t size,
                             void** data) { return map_block(device, fd, size, PROT_READ, data); },
    .unmap_block =
        [](int, void* data, size_t size) {
          const std::lock_guard lock(state.mutex);
          state.blocks.erase(static_cast<std::byte*>(data));
          munmap(data, size);
        },
    .pin = [](int, void*, size_t, int) -> TensorbusFailure {
      ++state.pins;
      return nullptr;
    },
    .unpin = [](int, void*) {},
    .create_stream = [](int device, uintptr_t* stream) -> TensorbusFailure {
      const std::lock_guard lock(state.mutex);
      *stream = reinterpret_cast<uintptr_t>(&state.queues.emplace_back());
      state.queues.back().device = device;
      return nullptr;
    },
    .device_of_stream = [](uintptr_t stream, int* device) -> TensorbusFailure {
      *device = queue_of(stream).device;
      return nullptr;
    },
    .destroy_stream = [](int, uintptr_t) {},
    .synchronize_stream =
        [](int, uintptr_t stream) {
          queue_of(stream).await(queue_of(stream).launched());
          return health();
        },
    .is_capturing = [](int, uintptr_t stream, int* capturing) -> TensorbusFailure {
      *capturing = queue_of(stream).capturing;
      return nullptr;
    },
    .is_idle =
        [](int, uintptr_t stream, int* idle) {
          *idle = queue_of(stream).has_finished(queue_of(stream).launched());
          return health();
        },
    .create_event = [](int, void** event) -> TensorbusFailure {
      const std::lock_guard lock(state.mutex);
      *event = &state.events.emplace_back();
      return nullptr;
    },
    .record_event =
        [](int, void* event, uintptr_t stream) {
          *static_cast<Event*>(event) = {&queue_of(stream), queue_of(stream).launched()};
          return health();
        },
    .is_reached =
        [](int, void* handle, int* reached) {
          const auto* event = static_cast<Event*>(handle);
          *reached = !event->queue || event->queue->has_finished(event->count);
          return health();
        },
    .wait_for_event =
        [](int, uintptr_t stream, void* handle) {
          const Event event = *static_cast<Event*>(handle);
          if (event.queue) queue_of(stream).launch([event] { event.queue->await(event.count); });
          return health();
        },
    .copy =
        [](int, void* to, const void* from, size_t size, uintptr_t stream) {
          // Every copy is asynchronous, as those of pinned memory are: the stricter case.
          queue_of(stream).launch([=] { std::memmove(to, from, size); });
          return health();
        },
    .copy_strided =
        [](int, const TensorbusStridedCopy* copy, uintptr_t stream) {
          std::vector<Axis> axes(copy->rank);
          for (size_t i = 0; i < copy->rank; ++i) {
            axes[i] = {copy->shape[i], copy->destination_strides[i], copy->source_strides[i]};
          }
          queue_of(stream).launch([axes, whole = *copy] {
            copy_axes(static_cast<std::byte*>(whole.destination),
                      static_cast<const std::byte*>(whole.source), whole.item_bytes, axes, 0);
          });
          return health();
        },
    .address_of_pinned = [](int, void* data, void** address) -> TensorbusFailure {
      *address = data;
      return nullptr;
    },
    .launch =
        [](int, const TensorbusKernel* kernel, uintptr_t stream, void** node) {
          queue_of(stream).launch(work_of(*kernel));
          if (node) *node = queue_of(stream).last_recorded();
          return health();
        },
    .begin_capture = [](int, uintptr_t stream) -> TensorbusFailure {
      if (queue_of(stream).capturing) return "the stream is being captured already";
      queue_of(stream).record_into(new SimulatedGraph);
      return nullptr;
    },
    .end_capture = [](int, uintptr_t stream, void** graph) -> TensorbusFailure {
      std::unique_ptr<SimulatedGraph> recorded(queue_of(stream).record_into(nullptr));
      if (graph) *graph = recorded.release();
      return nullptr;
    },
    .repoint =
        [](int, void*, void* node, const TensorbusKernel* kernel) {
          *static_cast<std::function<void()>*>(node) = work_of(*kernel);
          return health();
        },
    .launch_graph =
        [](int, void* graph, uintptr_t stream) {
          for (const auto& node : *static_cast<SimulatedGraph*>(graph)) {
            queue_of(stream).launch(node);
          }
          return health();
        },
    .destroy_graph = [](int, void* graph) { delete static_cast<SimulatedGraph*>(graph); },
    .push_range = [](const char* name) { ranges += std::string(name) + '('; },
    .pop_range = [] { ranges += ')'; },
};

}  // namespace

const TensorbusMemoryPlugin* tensorbus_memory_plugin() { return &plugin; }

void simulated_gpu_launch(std::uintptr_t stream, void (*function)(void*), void* argument) {
  queue_of(stream).launch([=] { function(argument); });
}
void simulated_gpu_set_capturing(std::uintptr_t stream, int on) {
  queue_of(stream).capturing = on != 0;
}
void simulated_gpu_fault() { state.faulted = true; }
int simulated_gpu_events_created() {
  const std::lock_guard lock(state.mutex);
  return static_cast<int>(state.events.size());
}
int simulated_gpu_pins() { return state.pins; }
const char* simulated_gpu_take_ranges() {
  thread_local std::string taken;
  taken = std::exchange(ranges, {});
  return taken.c_str();
}
