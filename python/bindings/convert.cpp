#include <array>
#include <cmath>

#include "support.hpp"

namespace tensorbus::python {

std::string class_name(nb::handle object) {
  const nb::object module = optional_attribute(object.type(), "__module__"_name);
  const std::string prefix = module ? std::string(nb::str(module).c_str()) + '.' : "";
  const nb::str name(attribute(object.type(), "__name__"_name));
  return (prefix == "builtins." ? "" : prefix) + name.c_str();
}

std::string describe(nb::handle object) {
  constexpr std::size_t longest = 100;
  const std::string text = nb::repr(object).c_str();
  return text.size() > longest ? text.substr(0, longest) + "..." : text;
}

std::string_view to_text(nb::handle text, const char* what) {
  if (!PyUnicode_Check(text.ptr())) fail<TypeError>(what, " must be a str, not ", class_name(text));
  Py_ssize_t size = 0;
  const char* data = PyUnicode_AsUTF8AndSize(text.ptr(), &size);
  if (!data) throw nb::python_error();
  return {data, static_cast<std::size_t>(size)};
}

nb::object from_text(std::string_view text) {
  const auto size = static_cast<Py_ssize_t>(text.size());
  // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): it gets the size.
  return checked(PyUnicode_DecodeUTF8(text.data(), size, "backslashreplace"));
}

std::int64_t to_integer(nb::handle number, const char* what) {
  if (!PyLong_CheckExact(number.ptr()) &&
      (PyBool_Check(number.ptr()) || !PyIndex_Check(number.ptr()))) {
    fail<TypeError>(what, " takes integers, not ", class_name(number));
  }
  int overflow = 0;
  const std::int64_t value = PyLong_AsLongLongAndOverflow(number.ptr(), &overflow);
  if (overflow) fail<ArgumentError>("a number in ", what, " overflows 63 bits");
  if (value == -1 && PyErr_Occurred()) throw nb::python_error();
  return value;
}

std::size_t to_count(nb::handle number, const char* what) {
  const std::int64_t value = to_integer(number, what);
  if (value < 0) fail<ArgumentError>(what, " must be at least 0, not ", value);
  return static_cast<std::size_t>(value);
}

Dims to_dims(nb::handle dims, const char* what) {
  PyObject* object = dims.ptr();
  const bool is_tuple = PyTuple_CheckExact(object);
  if (!is_tuple && !PySequence_Check(object)) return {to_integer(dims, what)};
  if (!is_tuple && (PyUnicode_Check(object) || PyBytes_Check(object))) {
    fail<TypeError>(what, " takes integers, not ", class_name(dims));
  }
  const Py_ssize_t size = PySequence_Size(object);
  if (size < 0) throw nb::python_error();
  Dims result;
  result.resize(static_cast<std::size_t>(size));
  for (Py_ssize_t axis = 0; axis < size; ++axis) {
    result[axis] = is_tuple ? to_integer(PyTuple_GetItem(object, axis), what)
                            : to_integer(checked(PySequence_GetItem(object, axis)), what);
  }
  return result;
}

nb::object from_dims(const Dims& dims) {
  // Frames repeat their shapes, and making a tuple takes as long as making a view.
  struct Recent {
    Dims dims;
    PyObject* tuple = nullptr;
  };
  constexpr int index_bits = 6;
  static auto& recents = *new std::array<Recent, 1 << index_bits>;
  std::uint64_t hash = 1;
  for (const std::int64_t value : dims) hash = hash * 33 + value;
  Recent& recent = recents[hash * 0x9E3779B97F4A7C15 >> (64 - index_bits)];
  if (recent.tuple && recent.dims == dims) return nb::borrow(recent.tuple);

  const auto size = static_cast<Py_ssize_t>(dims.size());
  nb::object tuple = checked(PyTuple_New(size));
  for (Py_ssize_t axis = 0; axis < size; ++axis) {
    PyTuple_SetItem(tuple.ptr(), axis, checked(PyLong_FromLongLong(dims[axis])).release().ptr());
  }
  recent.dims = dims;
  nb::handle(std::exchange(recent.tuple, tuple.inc_ref().ptr())).dec_ref();
  return tuple;
}

Device to_device(nb::handle device) {
  if (PyUnicode_Check(device.ptr())) return Device(to_text(device, "device"));
  if (class_name(device) == "torch.device") return to_device(nb::str(device));
  fail<TypeError>("device must be a name such as 'cpu' or 'cuda:0', not ", class_name(device));
}

Timeout to_timeout(nb::handle seconds) {
  constexpr auto expected = "timeout must be a number of seconds or None, not ";
  if (seconds.is_none()) return {};
  if (PyBool_Check(seconds.ptr())) fail<TypeError>(expected, "bool");
  const double value = PyFloat_AsDouble(seconds.ptr());
  if (value == -1 && PyErr_Occurred()) {
    if (!PyErr_ExceptionMatches(PyExc_TypeError)) throw nb::python_error();
    PyErr_Clear();
    fail<TypeError>(expected, class_name(seconds));
  }
  if (std::isnan(value) || value < 0) {
    fail<ArgumentError>("timeout must be at least 0 seconds, or None for no limit, not ", value);
  }
  constexpr double century = 100 * 365.25 * 24 * 3600;
  if (value > century) return {};
  return std::chrono::ceil<std::chrono::nanoseconds>(std::chrono::duration<double>(value));
}

}  // namespace tensorbus::python
