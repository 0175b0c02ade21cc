// A tensor as a Python value. Python's defaults would make every tensor true and unequal to its own
// number, and would parse its bytes as text.

#include "support.hpp"
#include "tensor_object.hpp"

namespace tensorbus::python {
namespace {

nb::object only_element(PyObject* self) {
  const Tensor& tensor = viewed_by(self).tensor;
  if (tensor.size() != 1) {
    fail<ArgumentError>(tensor, " is not one value: use numpy.asarray(tensor), or `is not None`");
  }
  return nb::handle(self).attr("__array__")().attr("item")();
}

}  // namespace

int tensor_is_true(PyObject* self) noexcept {
  const nb::object element = nb::steal(guarded([&] { return only_element(self); }));
  return element ? PyObject_IsTrue(element.ptr()) : -1;
}

PyObject* tensor_to_int(PyObject* self) noexcept {
  return guarded([&] { return checked(PyNumber_Long(only_element(self).ptr())); });
}

PyObject* tensor_to_float(PyObject* self) noexcept {
  return guarded([&] { return checked(PyNumber_Float(only_element(self).ptr())); });
}

PyObject* compare_tensor(PyObject* self, PyObject* other, int relation) noexcept {
  return guarded([&] {
    const bool is_plain = PyLong_Check(other) || PyFloat_Check(other) || PyComplex_Check(other) ||
                          PyList_Check(other) || PyTuple_Check(other);
    const bool is_identity = other == self && (relation == Py_EQ || relation == Py_NE);
    if (is_plain || (is_tensor_object(other) && !is_identity)) {
      fail<TypeError>("a Tensor does no arithmetic: compare numpy.asarray(tensor), or int(tensor) ",
                      "or float(tensor) of one element");
    }
    return nb::borrow(Py_NotImplemented);
  });
}

}  // namespace tensorbus::python
