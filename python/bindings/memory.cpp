#include "tensorbus/memory.hpp"

#include <nanobind/stl/vector.h>

#include "gil.hpp"
#include "import.hpp"
#include "keeper.hpp"
#include "module.hpp"
#include "record.hpp"

namespace tensorbus::python {
namespace {

using namespace nb::literals;

nb::object allocate_tensor(nb::handle shape, nb::handle dtype, nb::handle device,
                           nb::handle stream) {
  const Dims dims = to_dims(shape);
  const DType type = to_dtype(dtype);
  const Device place = to_device(device);
  const Stream user = to_stream(stream, place);
  Tensor tensor = [&] {
    const WithoutGil released;
    return allocate(dims, type, place, user);
  }();
  return from_tensor(std::move(tensor), place.is_cpu() ? Stream() : user);
}

/// With none named, a copy is queued on the default stream, unless that would miss a capture.
Stream copy_stream(const StreamArgument& argument, const Viewed& to, const Viewed& from) {
  if (argument.is_named()) return to.stream ? to.stream : from.stream;
  if (is_in_capture(to)) return to.stream;
  return is_in_capture(from) ? from.stream : Stream();
}

void copy_arrays(nb::handle destination, nb::handle source, nb::handle stream) {
  const StreamArgument argument = to_ordering_stream(stream);
  const Viewed to = import_array({destination, argument});
  const Viewed from = import_or_copy(source, argument);
  if (to.tensor.device().is_cpu() && from.tensor.device().is_cpu()) {
    std::optional<WithoutGil> released;
    if (to.tensor.nbytes() > brief_copy_bytes) released.emplace();
    copy(to.tensor, from.tensor);
    return;
  }
  const Stream used = copy_stream(argument, to, from);
  const Tensor written = to.lend();
  const Tensor read = from.lend();
  {
    const WithoutGil released;
    copy(written, read, used);
  }
  // A caller that names no stream has none to wait for. And a `tb.Tensor` promises that its
  // contents are valid on its own.
  if (!argument.is_named()) hand_back(from.stream, from.producer);
  if (!argument.is_named() || is_tensor_object(destination)) hand_back(to.stream, to.producer);
}

}  // namespace

void bind_memory(nb::module_& module) {
  module.def(
      "allocate", allocate_tensor, "shape"_a, "dtype"_a, "device"_a = "cpu", nb::kw_only(),
      "stream"_a = nb::none(),
      "A contiguous, uninitialised `Tensor` in shareable memory, which any publisher on that "
      "device sends without a copy. It is reused only after the work queued on `stream`.");
  module.def("copy", copy_arrays, "destination"_a, "source"_a, "stream"_a = nb::none(),
             "Copies between two arrays of equal shape and dtype, of any layouts and devices.\n\n"
             "With a GPU on either side the copy is queued on `stream`. The call does not wait for "
             "it, unless the destination is on the host and no stream is named.");

  Record<DeviceInfo>(module, "DeviceInfo", "One device of a back end.")
      .computed(
          "device", [](const DeviceInfo& self) { return from_text(self.device.name()); },
          "Its name, for `device` arguments.")
      .field("description", &DeviceInfo::description, "Its model.")
      .field("memory_bytes", &DeviceInfo::memory_bytes, "The size of its memory.");
  Record<BackendInfo>(module, "BackendInfo", "One kind of memory, and whether this machine has it.")
      .field("name", &BackendInfo::name, "'cpu' or 'cuda'.")
      .field("library", &BackendInfo::library, "The plugin's file, if it has one that was found.")
      .field("version", &BackendInfo::version, "The driver's version, if known.")
      .field("problem", &BackendInfo::problem, "Why it cannot be used; empty if it can.")
      .field("devices", &BackendInfo::devices, "Its devices; none if there is a problem.");
  module.def(
      "backends", backends, nb::call_guard<WithoutGil>(),
      "The kinds of memory, usable or not. Loads the plugins, and so starts the GPU driver.");
}

}  // namespace tensorbus::python
