#pragma once

#include <nanobind/nanobind.h>

// The parts of `tensorbus._core`, in the order in which they are bound.

namespace tensorbus::python {

void bind_errors(nanobind::module_& module);
void bind_stream(nanobind::module_& module);
void bind_tensor(nanobind::module_& module);
void bind_view(nanobind::module_& module);
void bind_memory(nanobind::module_& module);
void bind_topics(nanobind::module_& module);
void bind_message(nanobind::module_& module);
void bind_publisher(nanobind::module_& module);
void bind_subscriber(nanobind::module_& module);
void bind_vision(nanobind::module_& module);
void bind_model(nanobind::module_& module);
void bind_server(nanobind::module_& module);
void bind_conversions(nanobind::module_& module);

}  // namespace tensorbus::python
