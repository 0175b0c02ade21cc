// What is known of particular array libraries. None is imported here, nor needed to build.

#include <array>

#include "capsule.hpp"
#include "import.hpp"
#include "keeper.hpp"
#include "numpy_abi.hpp"
#include "support.hpp"

namespace tensorbus::python {
namespace {

/// A class of a module that has been imported, or else an invalid object.
nb::object find_class(PyObject* module_name, PyObject* name) {
  const nb::object module = imported_module(module_name);
  nb::object type = module ? optional_attribute(module, name) : nb::object();
  return type && PyType_Check(type.ptr()) ? type : nb::object();
}

bool derives(nb::handle type, nb::handle base) {
  return base && PyType_IsSubtype(reinterpret_cast<PyTypeObject*>(type.ptr()),
                                  reinterpret_cast<PyTypeObject*>(base.ptr()));
}

bool numpy_abi_is_known() {
  const nb::object version = attribute(imported_module("numpy"_name), "__version__"_name);
  const std::string_view text = to_text(version, "NumPy's version");
  return text.starts_with("1.") || text.starts_with("2.");
}

const DLPackExchangeAPI* find_exchange_api(nb::handle type) {
  const nb::object capsule = optional_attribute(type, "__dlpack_c_exchange_api__"_name);
  if (!capsule || !PyCapsule_IsValid(capsule.ptr(), exchange_api_name)) return nullptr;
  const auto* header =
      static_cast<DLPackExchangeAPIHeader*>(PyCapsule_GetPointer(capsule.ptr(), exchange_api_name));
  while (header && header->version.major != DLPACK_MAJOR_VERSION) header = header->prev_api;
  return reinterpret_cast<const DLPackExchangeAPI*>(header);
}

Producer study(nb::handle array) {
  const nb::handle type = array.type();
  if (derives(type, find_class("numpy"_name, "ndarray"_name))) {
    const bool masked = derives(type, find_class("numpy.ma"_name, "MaskedArray"_name));
    return {Library::numpy, numpy_abi_is_known(), masked};
  }
  if (derives(type, find_class("cupy"_name, "ndarray"_name))) return {Library::cupy, true};
  const DLPackExchangeAPI* api = find_exchange_api(type);
  if (const nb::object tensor = find_class("torch"_name, "Tensor"_name); derives(type, tensor)) {
    const bool plain = type.is(tensor) || type.is(find_class("torch.nn"_name, "Parameter"_name));
    return {Library::torch, plain && api, false, api};
  }
  if (class_name(array).starts_with("jaxlib.")) {
    return {.library = Library::jax, .is_immutable = true};
  }
  // A scalar exports a temporary array, in which a write would be lost.
  if (derives(type, find_class("numpy"_name, "generic"_name))) return {.is_immutable = true};
  return {Library::other, api != nullptr, false, api};
}

}  // namespace

Producer producer_of(nb::handle array) {
  // Each entry keeps its type alive, so that no other can take its address.
  struct Entry {
    PyObject* type = nullptr;
    Producer producer;
  };
  static std::array<Entry, 16> cache;
  static std::size_t oldest = 0;
  const nb::handle type = array.type();
  for (const Entry& entry : cache) {
    if (entry.type == type.ptr()) return entry.producer;
  }
  const Producer producer = study(array);
  const Entry evicted =
      std::exchange(cache[oldest++ % cache.size()], {type.inc_ref().ptr(), producer});
  Py_XDECREF(evicted.type);
  return producer;
}

Viewed import_numpy(const Request& request) {
  const auto& array = *reinterpret_cast<const NumpyArray*>(request.array.ptr());
  const auto type = parse_numpy_dtype(array.dtype);
  if (!type) refuse_dtype(request, nb::str(nb::handle(array.dtype)).c_str());
  const auto rank = static_cast<std::size_t>(array.rank);
  ByteLayout layout(array.data, {array.shape, rank}, {array.byte_strides, rank}, *type);
  layout.readonly = !(array.flags & NumpyArray::writeable);
  return {to_view(layout, request), request.array};
}

Viewed import_cupy(const Request& request) {
  const nb::handle array = request.array;
  const nb::object dtype = attribute(array, "dtype"_name);
  const auto type = parse_numpy_dtype(dtype);
  if (!type) refuse_dtype(request, nb::str(dtype).c_str());
  const nb::object memory = attribute(array, "data"_name);
  const auto address = to_integer(attribute(memory, "ptr"_name), "ptr");
  const auto index = to_count(attribute(memory, "device_id"_name), "device_id");
  ByteLayout layout(reinterpret_cast<void*>(address), to_dims(attribute(array, "shape"_name)),
                    to_dims(attribute(array, "strides"_name), "strides"), *type);
  layout.device = Device::cuda(static_cast<int>(index));
  Viewed viewed{to_view(layout, request), array};
  if (!request.stream.skips_ordering()) {
    viewed.stream = *current_stream(request.producer, layout.device);
  }
  return viewed;
}

Stream cupy_stream(Device device) {
  static PyObject* getter = nullptr;
  if (!getter) {
    if (!find_class("cupy"_name, "ndarray"_name)) return {};
    const nb::object cuda = attribute(imported_module("cupy"_name), "cuda"_name);
    getter = attribute(cuda, "get_current_stream"_name).release().ptr();
  }
  const nb::object stream = nb::handle(getter)(device.index());
  const std::uintptr_t handle = to_count(attribute(stream, "ptr"_name), "a stream's ptr");
  // CuPy destroys a stream with its last reference; the default streams have low handles.
  return Stream::borrow(handle, device, handle > 2 ? keep_object(stream) : Ref<Storage>());
}

std::optional<Stream> current_stream(const Producer& producer, Device device) {
  if (device.is_cpu()) return {};
  if (producer.library == Library::cupy) return cupy_stream(device);
  if (!producer.exchange_api) return {};
  void* handle = nullptr;
  if (producer.exchange_api->current_work_stream(kDLCUDA, device.index(), &handle) != 0) {
    throw nb::python_error();
  }
  return Stream::borrow(handle, device);
}

}  // namespace tensorbus::python
