// What `tensorbus.ort` shares with <tensorbus/ort.hpp>. Python's OrtValue belongs to another copy
// of ONNX Runtime than any that C++ can reach, so the values themselves are made in Python.

#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "gil.hpp"
#include "model_support.hpp"
#include "module.hpp"
#include "support.hpp"
#include "tensorbus/ort/backends.hpp"
#include "tensorbus/ort/providers.hpp"

namespace tensorbus::python {
namespace {

/// ONNX's number for a type that ONNX Runtime's C API numbers `element_type`.
int onnx_number(int element_type) {
  return element_type < 24 ? element_type : element_type == 26 ? 24 : element_type + 1;
}

std::string dtype_of(int number) {
  for (const auto& [element_type, dtype] : ort::detail::shared_types) {
    if (onnx_number(element_type) == number) return dtype.name();
  }
  fail<ArgumentError>("no tensor has the ONNX element type ", number);
}

std::string select_device(nb::handle device) {
  const bool is_text = PyUnicode_Check(device.ptr());
  const std::string name(is_text ? std::string(to_text(device, "device"))
                                 : to_device(device).name());
  const WithoutGil released;
  return ort::select_device(name).name();
}

/// Checks a tensor, and orders `stream` after its writers. Gives ONNX's number for its dtype.
int prepare(nb::handle array, nb::handle stream, bool writable) {
  const Tensor tensor = viewed_by_self(array).share();
  const int number = onnx_number(ort::detail::require_element_type(tensor.dtype()));
  ort::detail::require_plain_layout(tensor);
  if (writable) tensor.mutable_data();
  // 0 is the handle of a GPU's default stream, and also of the CPU's stream.
  const bool names_none = stream.is_none() || stream.equal(nb::int_(0));
  const Stream queue =
      names_none ? Stream().on(tensor.device()) : to_stream(stream, tensor.device());
  ort::detail::require_same_device(tensor, queue);
  to_tensor(array, queue);  // Orders `queue` after the stream that Python knows of.
  if (writable) set_writer(array, queue);
  const WithoutGil released;
  join_stream(tensor, queue);
  return number;
}

}  // namespace

void bind_conversions(nb::module_& core) {
  nb::module_ module = core.def_submodule("_ort", "The compiled part of `tensorbus.ort`.");
  module.attr("PROVIDER_NAME") = from_text(ort::detail::own_provider_name);
  module.def("available_backends", ort::available_backends, nb::call_guard<WithoutGil>());
  module.def("default_backend", ort::default_backend, nb::call_guard<WithoutGil>());
  module.def("select_device", select_device);
  module.def("provider_path", [] { return plugin_path("provider"); });
  module.def("dtype_of", dtype_of);
  module.def("prepare", prepare, nb::arg(), nb::arg().none(), nb::arg());
}

}  // namespace tensorbus::python
