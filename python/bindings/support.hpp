#pragma once

#include <nanobind/nanobind.h>

#include <string>

#include "convert.hpp"
#include "tensor/text.hpp"
#include "tensorbus/error.hpp"

// Small aids for code that calls Python's C interface directly, where nanobind would be too slow.

namespace tensorbus::python {

using detail::fail;

/// Sets Python's error from the exception being handled.
void set_python_error() noexcept;

/// Runs `body`, which returns an `nb::object`, on behalf of a C caller.
template <class Body>
PyObject* guarded(Body&& body) noexcept {
  try {
    return body().release().ptr();
  } catch (...) {
    set_python_error();
    return nullptr;
  }
}

/// Owns the result of a C call, or throws its error.
inline nb::object checked(PyObject* result) {
  if (!result) throw nb::python_error();
  return nb::steal(result);
}

template <std::size_t Size>
struct Literal {
  constexpr Literal(const char (&literal)[Size]) { std::copy_n(literal, Size, text); }
  char text[Size]{};
};

/// `"shape"_name` is that string, interned on first use and kept for good.
template <Literal Name>
PyObject* operator""_name() {
  static PyObject* const interned = PyUnicode_InternFromString(Name.text);
  return interned;
}

inline nb::object attribute(nb::handle object, PyObject* name) {
  return checked(PyObject_GetAttr(object.ptr(), name));
}

/// An invalid object if there is no such attribute. Unlike `nb::getattr`, it hides no other error.
inline nb::object optional_attribute(nb::handle object, PyObject* name) {
  PyObject* value = PyObject_GetAttr(object.ptr(), name);
  if (value || !PyErr_ExceptionMatches(PyExc_AttributeError)) return checked(value);
  PyErr_Clear();
  return {};
}

inline nb::object call_method(nb::handle object, PyObject* name) {
  PyObject* self = object.ptr();
  return checked(PyObject_VectorcallMethod(name, &self, 1, nullptr));
}

/// A module that someone has imported already, or else an invalid object.
inline nb::object imported_module(PyObject* name) {
  PyObject* module = PyDict_GetItem(PyImport_GetModuleDict(), name);
  return module && module != Py_None ? nb::borrow(module) : nb::object();
}

/// `repr(object)`, cut short, for an error.
std::string describe(nb::handle object);

/// An `int`, or an object with `__index__`; not a `bool`.
std::int64_t to_integer(nb::handle number, const char* what);
/// The same, and at least 0.
std::size_t to_count(nb::handle number, const char* what);

}  // namespace tensorbus::python
