#pragma once

#include <nanobind/nanobind.h>

// The first fields of NumPy's objects. Every extension built for NumPy 1 or 2 reads them in place,
// so they are part of its ABI; declaring them here spares the build NumPy's headers.

namespace tensorbus::python {

struct NumpyDType {
  PyObject head;
  PyObject* scalar_type;
  char kind;
  char character;
  char byte_order;
};

struct NumpyArray {
  static constexpr int writeable = 0x0400;

  PyObject head;
  char* data;
  int rank;
  Py_ssize_t* shape;
  Py_ssize_t* byte_strides;
  PyObject* base;
  PyObject* dtype;
  int flags;
};

}  // namespace tensorbus::python
