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

/// Whether `==` would fall back on identity. NumPy compares the elements itself.
bool has_values(nb::handle other) {
  if (class_name(other).starts_with("numpy.")) return false;
  PyObject* object = other.ptr();
  return PyNumber_Check(object) || PyList_Check(object) || PyTuple_Check(object) ||
         PyObject_CheckBuffer(object) || nb::hasattr(other, "__dlpack__");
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
    const bool is_identity = other == self && (relation == Py_EQ || relation == Py_NE);
    if (!is_identity && has_values(other)) {
      fail<TypeError>("a Tensor does no arithmetic: compare numpy.asarray(tensor), or int(tensor) ",
                      "of one element. `is` tells whether it is the same tensor");
    }
    return nb::borrow(Py_NotImplemented);
  });
}

}  // namespace tensorbus::python
