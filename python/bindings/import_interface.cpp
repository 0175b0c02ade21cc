// The array interfaces of NumPy and CUDA, and the buffer protocol.

#include <bit>

#include "import.hpp"
#include "support.hpp"
#include "tensorbus/layout.hpp"
#include "tensorbus/memory.hpp"

namespace tensorbus::python {
namespace {

/// A buffer, and the `memoryview` that keeps it exported.
struct Buffer {
  explicit Buffer(nb::handle exporter) {
    try {
      memory = checked(PyMemoryView_FromObject(exporter.ptr()));
    } catch (nb::python_error& error) {
      // NumPy's way to refuse a dtype.
      if (!error.matches(PyExc_ValueError)) throw;
      fail<ExchangeError>("this ", class_name(exporter),
                          " gives no buffer: ", nb::str(error.value()).c_str());
    }
    if (PyObject_GetBuffer(memory.ptr(), &fields, PyBUF_RECORDS_RO) < 0) throw nb::python_error();
  }
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  ~Buffer() { PyBuffer_Release(&fields); }

  nb::object memory;
  Py_buffer fields{};
};

/// The dict of either interface. Its functions throw `TypeError` or `ArgumentError` for a fault.
class Interface {
 public:
  Interface(const Request& request, nb::handle fields) : request_(request), fields_(fields) {
    if (!PyDict_Check(fields.ptr()))
      fail<TypeError>("it is a ", class_name(fields), ", not a dict");
  }

  nb::object optional(PyObject* key) const {
    PyObject* value = PyDict_GetItem(fields_.ptr(), key);
    return value ? nb::borrow(value) : nb::none();
  }

  nb::object required(PyObject* key) const {
    nb::object value = optional(key);
    if (value.is_none()) fail<ArgumentError>("it has no ", describe(key));
    return value;
  }

  /// All but the memory.
  ByteLayout layout() const {
    if (!optional("mask"_name).is_none()) {
      fail<ExchangeError>("a view cannot express the mask of this ", class_name(request_.array));
    }
    const Dims shape = dims("shape"_name, "shape");
    const StoredType stored = type();
    const Dims strides = optional("strides"_name).is_none()
                             ? contiguous_byte_strides(shape, stored.dtype)
                             : dims("strides"_name, "strides");
    return {nullptr, shape, strides, stored};
  }

  void read_address(ByteLayout& layout) const {
    const nb::object data = required("data"_name);
    if (!PyTuple_Check(data.ptr()) || nb::len(data) != 2) {
      fail<TypeError>("data must be (address, read_only), not ", describe(data));
    }
    const nb::object address = data[0];
    layout.data = reinterpret_cast<void*>(address.is_none() ? 0 : to_count(address, "data"));
    layout.readonly = static_cast<bool>(nb::bool_(nb::object(data[1])));
  }

 private:
  Dims dims(PyObject* key, const char* what) const {
    const nb::object value = required(key);
    if (!PySequence_Check(value.ptr())) {
      fail<TypeError>(what, " must be a tuple, not ", class_name(value));
    }
    return to_dims(value, what);
  }

  StoredType type() const {
    const nb::object spelled = required("typestr"_name);
    const std::string_view text = to_text(spelled, "typestr");
    if (const auto type = parse_typestr(text)) return *type;
    // A type string gives only the size of a narrow float, but the array knows its dtype.
    if (const nb::object dtype = optional_attribute(request_.array, "dtype"_name)) {
      try {
        const DType named = to_dtype(dtype);
        const bool fits = text.size() > 2 && text.substr(2) == std::to_string(named.itemsize());
        if (fits && !buffer_format(named) && !named.is_packed() && text[0] != '>' &&
            std::has_single_bit(named.itemsize())) {
          return {named};
        }
      } catch (const std::runtime_error&) {
        refuse_dtype(request_, nb::str(dtype).c_str());
      }
    }
    refuse_dtype(request_, detail::quote(text));
  }

  const Request& request_;
  nb::handle fields_;
};

template <class Read>
std::optional<Viewed> read_interface(const Request& request, PyObject* name, Read read) {
  const nb::object fields = optional_attribute(request.array, name);
  if (!fields) return {};
  const auto refuse = [&](const std::exception& error) {
    fail<ExchangeError>(to_text(name, "name"), " of this ", class_name(request.array),
                        " is malformed: ", error.what());
  };
  try {
    Viewed viewed = read(Interface(request, fields), request);
    // The dict may hold the only reference to the memory, as it does for NumPy's scalars.
    if (!viewed.keeper) viewed.keeper = fields;
    return viewed;
  } catch (const TypeError& error) {
    refuse(error);
  } catch (const ArgumentError& error) {
    refuse(error);
  }
  return {};
}

/// An empty array has no pointer to ask the driver about.
Device device_of_empty(const Request& request) {
  const nb::object method = optional_attribute(request.array, "__dlpack_device__"_name);
  if (method) return Device::cuda(static_cast<int>(to_count(method()[1], "the device's index")));
  const Stream named = request.stream.resolve(Device::cuda());
  return named ? named.device() : Device::cuda();
}

Viewed read_cuda_array(const Interface& interface, const Request& request) {
  const std::size_t version = to_count(interface.required("version"_name), "version");
  if (version > 3) fail<ArgumentError>("its version is ", version, ", and the newest known is 3");
  ByteLayout layout = interface.layout();
  interface.read_address(layout);
  const nb::object stream = interface.optional("stream"_name);
  if (!stream.is_none() && to_integer(stream, "stream") <= 0) {
    fail<ArgumentError>("its stream must be None, 1, 2 or a handle, not ", describe(stream));
  }
  const StreamArgument producer(stream);
  const bool has_memory = element_count(layout.shape) > 0 && layout.data;
  layout.device = has_memory ? device_of(layout.data) : device_of_empty(request);
  Viewed viewed(to_view(layout, request), request.array);
  viewed.pinned = layout.device.is_cpu();
  if (has_memory && !request.stream.skips_ordering()) {
    viewed.stream = producer.is_named()
                        ? producer.resolve(layout.device)
                        : current_stream(request.producer, layout.device).value_or(Stream());
  }
  return viewed;
}

Viewed read_host_array(const Interface& interface, const Request& request) {
  ByteLayout layout = interface.layout();
  const nb::object data = interface.optional("data"_name);
  if (PyTuple_Check(data.ptr())) {
    interface.read_address(layout);
    return {to_view(layout, request), request.array};
  }
  const nb::handle exporter = data.is_none() ? request.array : nb::handle(data);
  if (!PyObject_CheckBuffer(exporter.ptr())) {
    fail<TypeError>("data must be (address, read_only) or a buffer, not ", describe(data));
  }
  const Buffer buffer(exporter);
  if (!PyBuffer_IsContiguous(&buffer.fields, 'A')) fail<ArgumentError>("its buffer has gaps");
  const nb::object start = interface.optional("offset"_name);
  const auto offset = static_cast<std::int64_t>(start.is_none() ? 0 : to_count(start, "offset"));
  const ByteRange range = byte_range(layout.shape, layout.strides, dtypes::uint8);
  const auto last_item =
      static_cast<std::int64_t>(range.end ? layout.type.dtype.itemsize() - 1 : 0);
  if (offset > buffer.fields.len || range.begin < -offset ||
      range.end > buffer.fields.len - offset - last_item) {
    fail<ArgumentError>(layout.type.dtype, ' ', layout.shape, " at offset ", offset,
                        " reaches outside its buffer of ", buffer.fields.len, " bytes");
  }
  layout.data = static_cast<std::byte*>(buffer.fields.buf) + offset;
  layout.readonly = buffer.fields.readonly;
  return {to_view(layout, request), request.array, buffer.memory};
}

}  // namespace

std::optional<Viewed> import_cuda_array_interface(const Request& request) {
  return read_interface(request, "__cuda_array_interface__"_name, read_cuda_array);
}

std::optional<Viewed> import_array_interface(const Request& request) {
  return read_interface(request, "__array_interface__"_name, read_host_array);
}

std::optional<Viewed> import_buffer(const Request& request) {
  if (!PyObject_CheckBuffer(request.array.ptr())) return {};
  const Buffer buffer(request.array);
  const Py_buffer& fields = buffer.fields;
  const auto type = parse_buffer_format(fields.format, static_cast<std::size_t>(fields.itemsize));
  if (!type) refuse_dtype(request, detail::quote(fields.format));
  const auto rank = static_cast<std::size_t>(fields.ndim);
  ByteLayout layout(fields.buf, {fields.shape, rank}, {fields.strides, rank}, *type);
  layout.readonly = fields.readonly != 0;
  return Viewed(to_view(layout, request), request.array, buffer.memory);
}

}  // namespace tensorbus::python
