#include "keeper.hpp"

#include <pthread.h>

#include <atomic>
#include <thread>

namespace tensorbus::python {
namespace {

namespace nb = nanobind;

struct Keeper final : Storage {
  explicit Keeper(nb::handle kept) : object(nb::borrow(kept)) {}
  void dispose() noexcept override;

  nb::object object;
  Keeper* next = nullptr;
};

// All sequentially consistent: each is a flag that one side sets before it reads the other's.
std::atomic<Keeper*> dropped{nullptr};
std::atomic<bool> call_is_pending{false};
std::atomic<bool> interpreter_ends{false};
std::atomic<int> scheduling_threads{0};

int run_pending_call(void*) {
  call_is_pending = false;
  release_dropped_objects();
  return 0;
}

void Keeper::dispose() noexcept {
  Keeper* head = dropped;
  do {
    next = head;
  } while (!dropped.compare_exchange_weak(head, this));
  if (call_is_pending.exchange(true)) return;
  ++scheduling_threads;
  if (!interpreter_ends && Py_AddPendingCall(run_pending_call, nullptr) != 0) {
    call_is_pending = false;
  }
  --scheduling_threads;
}

void before_interpreter_ends() {
  interpreter_ends = true;
  while (scheduling_threads > 0) std::this_thread::yield();
  release_dropped_objects();
}

}  // namespace

Ref<Storage> keep_object(nb::handle object) {
  Ref<Storage> keeper = make_ref<Keeper>(object);
  // Pending calls run only on the main thread, which may be blocked while others fill the queue.
  release_dropped_objects();
  return keeper;
}

void release_dropped_objects() noexcept {
  if (!dropped) return;
  const nb::error_scope keep_current_error;
  for (Keeper* keeper = dropped.exchange(nullptr); keeper;) {
    delete std::exchange(keeper, keeper->next);
  }
}

void release_dropped_objects_if_python_thread() noexcept {
  if (!dropped || interpreter_ends || !PyGILState_GetThisThreadState()) return;
  const nb::gil_scoped_acquire gil;
  release_dropped_objects();
}

void watch_interpreter() {
  nb::module_::import_("atexit").attr("register")(nb::cpp_function(before_interpreter_ends));
  // A thread that was scheduling at the fork does not exist in the child.
  pthread_atfork(nullptr, nullptr, [] {
    scheduling_threads = 0;
    call_is_pending = false;
  });
}

}  // namespace tensorbus::python
