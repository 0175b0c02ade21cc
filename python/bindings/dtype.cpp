#include "dtype.hpp"

#include <array>
#include <bit>
#include <vector>

#include "numpy_abi.hpp"
#include "support.hpp"

namespace tensorbus::python {
namespace {

static_assert(std::endian::native == std::endian::little && sizeof(long) == 8);

struct Spelling {
  DType dtype;
  std::string_view typestr;
  const char* format;
};

constexpr auto spellings = std::to_array<Spelling>({
    {dtypes::uint8, "u1", "B"},
    {dtypes::float32, "f4", "f"},
    {dtypes::float16, "f2", "e"},
    {dtypes::float64, "f8", "d"},
    {dtypes::boolean, "b1", "?"},
    {dtypes::int8, "i1", "b"},
    {dtypes::int16, "i2", "h"},
    {dtypes::int32, "i4", "i"},
    {dtypes::int64, "i8", "l"},
    {dtypes::uint16, "u2", "H"},
    {dtypes::uint32, "u4", "I"},
    {dtypes::uint64, "u8", "L"},
    {dtypes::complex64, "c8", "Zf"},
    {dtypes::complex128, "c16", "Zd"},
});

const Spelling* find_spelling(DType dtype) {
  const auto* found = std::ranges::find(spellings, dtype, &Spelling::dtype);
  return found == spellings.end() ? nullptr : found;
}

/// Objects that stand for dtypes. They are kept for good, so their addresses identify them.
class Known {
 public:
  const DType* find(PyObject* object) const {
    const auto found = std::ranges::find(entries_, object, &Entry::object);
    return found == entries_.end() ? nullptr : &found->dtype;
  }
  PyObject* find(DType dtype) const {
    const auto found = std::ranges::find(entries_, dtype, &Entry::dtype);
    return found == entries_.end() ? nullptr : found->object;
  }
  DType add(nb::handle object, DType dtype) {
    if (entries_.size() < capacity) entries_.push_back({object.inc_ref().ptr(), dtype});
    return dtype;
  }

 private:
  static constexpr std::size_t capacity = 128;
  struct Entry {
    PyObject* object;
    DType dtype;
  };
  std::vector<Entry> entries_;
};

// Never destroyed: a daemon thread may still be here while the process exits.
Known& scalar_types = *new Known;  // numpy.float32
Known& numpy_dtypes = *new Known;  // numpy.dtype("float32")
Known& arguments = *new Known;     // torch.float32, numpy.float32

std::optional<DType> find_by_name(std::string_view name) {
  try {
    return DType::from_name(name);
  } catch (const ArgumentError&) {
    return {};
  }
}

nb::object import_ml_dtypes(const std::string& name) {
  try {
    return nb::module_::import_("ml_dtypes");
  } catch (nb::python_error& error) {
    if (!error.matches(PyExc_ImportError)) throw;
    nb::raise_from(error, PyExc_ImportError,
                   "NumPy knows %s only through the ml_dtypes package: pip install ml_dtypes",
                   name.c_str());
  }
}

nb::object make_numpy_dtype(DType dtype) {
  const nb::object numpy_dtype = nb::module_::import_("numpy").attr("dtype");
  const std::string name = dtype.name();
  if (find_spelling(dtype)) return numpy_dtype(name.c_str());
  if (dtype.is_packed() || dtype.lanes > 1 || dtype.code == DTypeCode::opaque_handle) {
    fail<TypeError>("NumPy has no dtype for ", name,
                    ": read dtype_name, or reinterpret the tensor as uint8");
  }
  const nb::object scalar = nb::getattr(import_ml_dtypes(name), name.c_str(), nb::none());
  if (scalar.is_none()) {
    PyErr_Format(PyExc_ImportError, "this ml_dtypes has no %s: pip install --upgrade ml_dtypes",
                 name.c_str());
    throw nb::python_error();
  }
  return numpy_dtype(scalar);
}

DType through_numpy(nb::handle argument) {
  nb::object dtype;
  try {
    if (!argument.is_none()) dtype = nb::module_::import_("numpy").attr("dtype")(argument);
  } catch (nb::python_error& error) {
    if (!error.matches(PyExc_TypeError) && !error.matches(PyExc_ValueError)) throw;
  }
  if (!dtype) {
    fail<TypeError>("dtype must be a name, or a NumPy, ml_dtypes or torch dtype, not ",
                    describe(argument));
  }
  const auto stored = parse_numpy_dtype(dtype);
  if (!stored) fail<ArgumentError>("a tensor holds numbers, so it cannot have ", describe(dtype));
  if (stored->swapped) {
    fail<ArgumentError>(describe(dtype), " is not in this machine's byte order: use ",
                        stored->dtype);
  }
  return stored->dtype;
}

}  // namespace

std::optional<StoredType> parse_numpy_dtype(nb::handle dtype) {
  const auto& fields = *reinterpret_cast<const NumpyDType*>(dtype.ptr());
  const DType* known = scalar_types.find(fields.scalar_type);
  const std::optional<DType> result =
      known ? *known : find_by_name(to_text(attribute(dtype, "name"_name), "a dtype's name"));
  if (!result) return {};
  if (!known) scalar_types.add(fields.scalar_type, *result);
  return StoredType{*result, fields.byte_order == '>' && result->itemsize() > 1};
}

std::optional<StoredType> parse_typestr(std::string_view typestr) {
  if (typestr.find_first_of("<>|=") != 0) return {};
  const auto* found = std::ranges::find(spellings, typestr.substr(1), &Spelling::typestr);
  if (found == spellings.end()) return {};
  return StoredType{found->dtype, typestr[0] == '>' && found->dtype.itemsize() > 1};
}

std::optional<StoredType> parse_buffer_format(std::string_view format, std::size_t itemsize) {
  const bool swapped = format.find_first_of(">!") == 0;
  if (format.find_first_of("@=<>!^") == 0) format.remove_prefix(1);
  const auto is_one_of = [&](std::string_view letters) {
    return format.size() == 1 && letters.find(format[0]) != std::string_view::npos;
  };
  // An integer's letter means another size under each prefix, so the size comes from the buffer.
  const char kind = is_one_of("bhilqn")                                   ? 'i'
                    : is_one_of("BHILQNc")                                ? 'u'
                    : is_one_of("efd")                                    ? 'f'
                    : is_one_of("?")                                      ? 'b'
                    : is_one_of("FD") || format == "Zf" || format == "Zd" ? 'c'
                                                                          : 'V';
  return parse_typestr(std::string{swapped ? '>' : '<', kind} + std::to_string(itemsize));
}

const char* buffer_format(DType dtype) {
  const Spelling* spelling = find_spelling(dtype);
  return spelling ? spelling->format : nullptr;
}

std::string typestr(DType dtype) {
  return (dtype.itemsize() == 1 ? "|" : "<") + std::string(find_spelling(dtype)->typestr);
}

DType to_dtype(nb::handle dtype) {
  if (const DType* known = arguments.find(dtype.ptr())) return *known;
  if (const DType* known = numpy_dtypes.find(dtype.ptr())) return *known;
  if (PyUnicode_Check(dtype.ptr())) {
    const std::string_view name = to_text(dtype, "dtype");
    // "f4" and "<f4" are clear, but not "float": 64 bits to NumPy, and 32 to PyTorch and ONNX.
    if (const auto* found = std::ranges::find(spellings, name, &Spelling::typestr);
        found != spellings.end()) {
      return found->dtype;
    }
    if (parse_typestr(name)) return through_numpy(dtype);
    return DType::from_name(name);
  }
  if (class_name(dtype) == "torch.dtype") {
    const nb::str name(dtype);
    const std::string_view prefix = "torch.";
    return arguments.add(dtype, DType::from_name(to_text(name, "dtype").substr(prefix.size())));
  }
  const DType result = through_numpy(dtype);
  const bool is_singleton = PyType_Check(dtype.ptr()) || dtype.is(from_dtype(result));
  return is_singleton ? arguments.add(dtype, result) : result;
}

nb::object from_dtype(DType dtype) {
  if (PyObject* known = numpy_dtypes.find(dtype)) return nb::borrow(known);
  nb::object made = make_numpy_dtype(dtype);
  numpy_dtypes.add(made, dtype);
  return made;
}

}  // namespace tensorbus::python
