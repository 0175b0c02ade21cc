#pragma once

#include <nanobind/nanobind.h>

#include "tensorbus/tensor.hpp"

// How C++ keeps a Python object alive. The last share may be dropped under a lock for which the
// GIL's holder waits, or after the interpreter has ended. So dropping it never touches Python: it
// only queues the object, which a thread that holds the GIL anyway releases soon after.

namespace tensorbus::python {

/// Needs the GIL, and may run any Python code.
Ref<Storage> keep_object(nanobind::handle object);

/// Releases what has been queued. Needs the GIL, and may run any Python code.
void release_dropped_objects() noexcept;

/// The same, for a caller that holds none of the library's locks but perhaps not the GIL. On a
/// thread that Python does not know, it leaves the objects to the main thread.
void release_dropped_objects_if_python_thread() noexcept;

/// Called once, when the module is made.
void watch_interpreter();

}  // namespace tensorbus::python
