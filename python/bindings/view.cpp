#include <array>

#include "import.hpp"
#include "keeper.hpp"
#include "module.hpp"
#include "support.hpp"

namespace tensorbus::python {
namespace {

using namespace nb::literals;

Protocol to_protocol(nb::handle protocol) {
  if (protocol.is_none()) return Protocol::any;
  const std::string_view name = to_text(protocol, "protocol");
  if (name == "dlpack") return Protocol::dlpack;
  if (name == "cuda_array_interface") return Protocol::cuda_array_interface;
  if (name == "array_interface") return Protocol::array_interface;
  if (name == "buffer") return Protocol::buffer;
  fail<ArgumentError>("protocol must be 'dlpack', 'cuda_array_interface', 'array_interface', ",
                      "'buffer' or None, not ", detail::quote(name));
}

nb::object view(nb::handle array, nb::handle stream, nb::handle protocol) {
  const StreamArgument consumer(stream);
  const Request request{array, consumer, to_protocol(protocol)};
  nb::object result = make_tensor_object([&] { return import_array(request); });
  if (consumer.is_named()) {
    const Viewed& viewed = viewed_by(result);
    const Device device = viewed.tensor.device();
    viewed.stream.on(device);  // Refuses a stream of another GPU.
    if (viewed.tensor.storage()) record_stream(viewed.tensor, consumer.resolve(device));
  }
  return result;
}

/// Parsed by hand, since nanobind's dispatch would be a large part of the call's time.
PyObject* call_view(PyObject*, PyObject* const* arguments, Py_ssize_t count,
                    PyObject* keywords) noexcept {
  return guarded([&] {
    if (count < 1 || count > 2) {
      fail<TypeError>("view takes an array and perhaps a stream by position, not ", count,
                      " arguments");
    }
    PyObject* stream = count == 2 ? arguments[1] : Py_None;
    PyObject* protocol = Py_None;
    for (Py_ssize_t index = keywords ? PyTuple_Size(keywords) : 0; index-- > 0;) {
      const std::string_view name = to_text(PyTuple_GetItem(keywords, index), "a keyword");
      if (name == "stream" && count == 1) {
        stream = arguments[count + index];
      } else if (name == "protocol") {
        protocol = arguments[count + index];
      } else {
        fail<TypeError>("view got an unexpected or repeated argument, ", detail::quote(name));
      }
    }
    return view(arguments[0], stream, protocol);
  });
}

nb::object view_pointer(nb::handle pointer, nb::handle shape, nb::handle dtype, nb::handle strides,
                        nb::handle device, bool readonly, nb::handle owner, nb::handle stream) {
  auto* data = reinterpret_cast<void*>(to_count(pointer, "ptr"));
  const Device place = to_device(device);
  TensorView view =
      strides.is_none()
          ? TensorView(data, to_dims(shape), to_dtype(dtype), place)
          : TensorView(data, to_dims(shape), to_dims(strides, "strides"), to_dtype(dtype), place);
  if (readonly) view.make_readonly();
  Viewed viewed(view, owner.is_none() ? nb::handle() : owner);
  if (const Stream producer = to_stream(stream, place)) viewed.stream = producer.on(place);
  return make_tensor_object(std::move(viewed));
}

}  // namespace

void bind_view(nb::module_& module) {
  static auto functions = std::to_array<PyMethodDef>({
      {"view", reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(call_view)),
       METH_FASTCALL | METH_KEYWORDS,
       "view($module, array, /, stream=None, *, protocol=None)\n--\n\n"
       "A `Tensor` over the memory of `array`, which it keeps alive. Never copies.\n\n"
       "`array` is anything with DLPack, the CUDA or NumPy array interface, or the buffer "
       "protocol; `protocol` may name one: 'dlpack', 'cuda_array_interface', 'array_interface' or "
       "'buffer'. For GPU memory, later work on `stream` sees what the producer has queued. None "
       "is the legacy default stream, and -1 orders nothing. Raises BufferError for an array that "
       "a view cannot express."},
      {},
  });
  if (PyModule_AddFunctions(module.ptr(), functions.data()) < 0) throw nb::python_error();
  module.def("view_pointer", view_pointer, "ptr"_a, "shape"_a, "dtype"_a, nb::kw_only(),
             "strides"_a = nb::none(), "device"_a = "cpu", "readonly"_a = false,
             "owner"_a = nb::none(), "stream"_a = nb::none(),
             "A `Tensor` over the memory at the address `ptr`, which cannot be checked.\n\n"
             "`owner` is kept alive with it. `strides` count elements. `stream` is the one that is "
             "still writing the memory, if any.");
}

}  // namespace tensorbus::python
