// The buffer protocol, and the array interfaces of NumPy and CUDA.

#include <memory>

#include "dtype.hpp"
#include "import.hpp"
#include "stream.hpp"
#include "support.hpp"
#include "tensor_object.hpp"

namespace tensorbus::python {
namespace {

using namespace nb::literals;

static_assert(std::is_same_v<Py_ssize_t, Dims::value_type>);

Dims byte_strides(const Tensor& tensor) {
  Dims strides = tensor.strides();
  for (std::int64_t& stride : strides) {
    // Only a stride that is never stepped along can overflow.
    if (__builtin_mul_overflow(stride, tensor.dtype().itemsize(), &stride)) stride = 0;
  }
  return strides;
}

/// Consumers probe for an interface, and go on to the next if the attribute is missing.
[[noreturn]] void lacks(const char* interface, const Tensor& tensor, const char* reason) {
  const std::string text = detail::concat(tensor, " has no ", interface, ": ", reason);
  PyErr_SetString(PyExc_AttributeError, text.c_str());
  throw nb::python_error();
}

nb::dict describe_array(const Tensor& tensor, const char* interface, const void* data) {
  if (!buffer_format(tensor.dtype())) lacks(interface, tensor, "only DLPack knows this dtype");
  nb::dict fields;
  fields["version"_name] = 3;
  fields["shape"_name] = from_dims(tensor.shape());
  fields["strides"_name] = from_dims(byte_strides(tensor));
  fields["typestr"_name] = from_text(typestr(tensor.dtype()));
  fields["data"_name] = nb::make_tuple(reinterpret_cast<std::uintptr_t>(data), tensor.readonly());
  return fields;
}

void require_host(const Tensor& tensor) {
  if (tensor.device().is_cpu()) return;
  fail<ExchangeError>(tensor, " cannot be read on the host without a copy: use tensorbus.copy, ",
                      "or subscribe with device='cpu'");
}

void check_buffer_request(const Tensor& tensor, int flags) {
  const auto asks = [&](int flag) { return (flags & flag) == flag; };
  require_host(tensor);
  if (asks(PyBUF_FORMAT) && !buffer_format(tensor.dtype())) {
    fail<ExchangeError>("the buffer protocol cannot describe ", tensor.dtype(),
                        ": use DLPack, or reinterpret the tensor as uint8");
  }
  if (tensor.dtype().is_packed()) {
    fail<ExchangeError>("the elements of ", tensor, " share bytes: reinterpret it as uint8");
  }
  if (asks(PyBUF_WRITABLE) && tensor.readonly()) fail<ExchangeError>(tensor, " is read-only");
  const bool rows = tensor.is_contiguous();
  const bool columns = tensor.is_fortran_contiguous();
  if ((!rows && (asks(PyBUF_C_CONTIGUOUS) || !asks(PyBUF_STRIDES))) ||
      (!columns && asks(PyBUF_F_CONTIGUOUS)) || (!rows && !columns && asks(PyBUF_ANY_CONTIGUOUS))) {
    fail<ExchangeError>(tensor, " with strides ", tensor.strides(),
                        " is not contiguous in the order that this consumer needs");
  }
}

/// NumPy comes here for what the buffer protocol has refused.
nb::object to_numpy(nb::handle self, nb::handle dtype, nb::handle copy) {
  const Viewed& viewed = viewed_by_self(self);
  require_host(viewed.tensor);
  const DType own = viewed.tensor.dtype();
  const nb::object numpy_dtype = from_dtype(own);
  const nb::object numpy = nb::module_::import_("numpy");
  Viewed plain = viewed;
  plain.tensor = viewed.tensor.reinterpret(
      buffer_format(own)
          ? own
          : DType{DTypeCode::unsigned_int, static_cast<std::uint8_t>(own.itemsize() * 8)});
  const nb::object memory =
      checked(PyMemoryView_FromObject(make_tensor_object(std::move(plain)).ptr()));
  const nb::object array = numpy.attr("asarray")(memory).attr("view")(numpy_dtype);
  if (copy.is_none()) return numpy.attr("asarray")(array, dtype);
  return numpy.attr("array")(array, dtype, "copy"_a = copy);
}

}  // namespace

int export_buffer(PyObject* self, Py_buffer* buffer, int flags) noexcept {
  buffer->obj = guarded([&] {
    const Tensor& tensor = viewed_by(self).tensor;
    check_buffer_request(tensor, flags);
    hand_over(viewed_by(self).stream, Stream());
    const bool has_shape = (flags & PyBUF_ND) == PyBUF_ND;
    const bool has_strides = (flags & PyBUF_STRIDES) == PyBUF_STRIDES;
    auto strides = has_strides ? std::make_unique<Dims>(byte_strides(tensor)) : nullptr;
    static char nothing = 0;  // Consumers take a null pointer for a failure.
    *buffer = {};
    buffer->buf = tensor.data() ? const_cast<void*>(tensor.data()) : &nothing;
    buffer->len = static_cast<Py_ssize_t>(tensor.nbytes());
    buffer->itemsize = static_cast<Py_ssize_t>(tensor.dtype().itemsize());
    buffer->readonly = tensor.readonly();
    buffer->ndim = has_shape ? static_cast<int>(tensor.rank()) : 1;
    if (flags & PyBUF_FORMAT) buffer->format = const_cast<char*>(buffer_format(tensor.dtype()));
    if (has_shape && tensor.rank() > 0) {
      buffer->shape = const_cast<Py_ssize_t*>(tensor.shape().data());
      buffer->strides = strides ? strides->data() : nullptr;
    }
    buffer->internal = strides.release();
    return nb::borrow(self);
  });
  return buffer->obj ? 0 : -1;
}

void release_buffer(PyObject*, Py_buffer* buffer) noexcept {
  delete static_cast<Dims*>(buffer->internal);
}

nb::object array_interface(const Viewed& viewed) {
  constexpr const char* interface = "__array_interface__";
  if (!viewed.tensor.device().is_cpu()) lacks(interface, viewed.tensor, "it is not on the host");
  nb::dict fields = describe_array(viewed.tensor, interface, viewed.tensor.data());
  // Pillow and others take explicit strides to mean that they must copy.
  if (viewed.tensor.is_contiguous()) fields["strides"_name] = nb::none();
  hand_over(viewed.stream, Stream());
  return fields;
}

nb::object cuda_array_interface(const Viewed& viewed) {
  constexpr const char* interface = "__cuda_array_interface__";
  const Tensor tensor = without_idle_reversals(viewed.tensor);
  if (tensor.device().is_cpu()) lacks(interface, tensor, "it is not on a GPU");
  if (runs_backwards(tensor)) {
    lacks(interface, tensor, "negative strides make some of its consumers abort; use DLPack");
  }
  nb::dict fields = describe_array(tensor, interface, tensor.size() > 0 ? tensor.data() : nullptr);
  if (tensor.is_contiguous()) fields["strides"_name] = nb::none();
  // This interface does not tell who reads it, or on which stream. CuPy is the likely one.
  if (const Stream likely = tensor.storage() ? cupy_stream(tensor.device()) : Stream()) {
    record_stream(tensor, likely);
  }
  fields["stream"_name] = viewed.stream ? nb::cast(viewed.stream.handle()) : nb::none();
  return fields;
}

void add_array_methods(nb::handle type) {
  add_method(type, "__array__", to_numpy, "dtype"_a = nb::none(), "copy"_a = nb::none(),
             "A NumPy array over the same memory, also for the dtypes of ml_dtypes.");
  add_method(
      type, "__cupy_get_ndarray__",
      [](nb::handle self) { return nb::module_::import_("cupy").attr("from_dlpack")(self); },
      "How `cupy.asarray` takes what the CUDA Array Interface cannot carry.");
}

}  // namespace tensorbus::python
