#include "tensor_object.hpp"

#include <structmember.h>

#include <array>

#include "keeper.hpp"
#include "module.hpp"
#include "support.hpp"

namespace tensorbus::python {
namespace {

PyTypeObject* tensor_type = nullptr;

// Most views are dropped before the next few are made, so their memory is kept for those.
std::array<TensorObject*, 8> spare_objects{};
std::size_t spare_count = 0;

TensorObject& object_of(PyObject* self) { return *reinterpret_cast<TensorObject*>(self); }

void destroy(PyObject* self) noexcept {
  PyObject_GC_UnTrack(self);
  if (object_of(self).weak_references) PyObject_ClearWeakRefs(self);
  object_of(self).viewed.~Viewed();
  free_tensor_object(&object_of(self));
  release_dropped_objects();
}

// There is no tp_clear: a tensor never changes, so another member of any cycle breaks it.
int traverse(PyObject* self, visitproc visit, void* arg) noexcept {
  Py_VISIT(reinterpret_cast<PyObject*>(tensor_type));
  Py_VISIT(viewed_by(self).owner.ptr());
  Py_VISIT(viewed_by(self).keeper.ptr());
  return 0;
}

PyObject* represent(PyObject* self) noexcept {
  return guarded([&] {
    const Tensor& tensor = viewed_by(self).tensor;
    const std::string gaps =
        tensor.is_contiguous() ? "" : detail::concat(", strides ", tensor.strides());
    return from_text(detail::concat("<tensorbus.Tensor ", tensor, gaps,
                                    tensor.readonly() ? ", read-only>" : ">"));
  });
}

Py_ssize_t length(PyObject* self) noexcept {
  const Tensor& tensor = viewed_by(self).tensor;
  if (tensor.rank() > 0) return tensor.shape()[0];
  PyErr_SetString(PyExc_TypeError, "a tensor with no axes has no length");
  return -1;
}

template <class Read>
PyObject* get(PyObject* self, void* = nullptr) noexcept {
  return guarded([&]() -> nb::object { return Read{}(viewed_by(self)); });
}

template <class Read>
PyGetSetDef property(const char* name, Read, const char* doc) {
  return {name, get<Read>, nullptr, doc, nullptr};
}

using V = const Viewed&;
constexpr auto ptr = [](V v) {
  return checked(PyLong_FromVoidPtr(const_cast<void*>(v.tensor.data())));
};
constexpr auto shape = [](V v) { return from_dims(v.tensor.shape()); };
constexpr auto strides = [](V v) { return from_dims(v.tensor.strides()); };
constexpr auto dtype = [](V v) { return from_dtype(v.tensor.dtype()); };

/// For what every consumer reads, Python's own look-up would take longer than the answer does.
PyObject* get_attribute(PyObject* self, PyObject* name) noexcept {
  if (name == "ptr"_name) return get<decltype(ptr)>(self);
  if (name == "shape"_name) return get<decltype(shape)>(self);
  if (name == "strides"_name) return get<decltype(strides)>(self);
  if (name == "dtype"_name) return get<decltype(dtype)>(self);
  return PyObject_GenericGetAttr(self, name);
}

PyGetSetDef* properties() {
  static auto table = std::to_array<PyGetSetDef>({
      property("ptr", ptr, "The address of the first element."),
      property("shape", shape, "The length of each axis."),
      property("strides", strides, "The step along each axis, in elements."),
      property("dtype", dtype,
               "A `numpy.dtype`. For bfloat16 and narrower floats it needs ml_dtypes."),
      property(
          "dtype_name", [](V v) { return from_text(v.tensor.dtype().name()); },
          "The dtype's name, which any `dtype` argument takes. Needs no other package."),
      property(
          "device", [](V v) { return from_text(v.tensor.device().name()); }, "'cpu' or 'cuda:N'."),
      property(
          "ndim", [](V v) { return nb::int_(v.tensor.rank()); }, "The number of axes."),
      property(
          "size", [](V v) { return nb::int_(v.tensor.size()); }, "The number of elements."),
      property(
          "itemsize", [](V v) { return nb::int_(v.tensor.dtype().itemsize()); },
          "The bytes of one element, rounded up."),
      property(
          "nbytes", [](V v) { return nb::int_(v.tensor.nbytes()); },
          "The bytes of the elements, without any gaps between them."),
      property(
          "readonly", [](V v) { return nb::bool_(v.tensor.readonly()); },
          "Whether writing is forbidden, as it is for all that has been published."),
      property(
          "is_contiguous", [](V v) { return nb::bool_(v.tensor.is_contiguous()); },
          "Row-major with no gaps. The strides of axes of length 1 do not matter."),
      property(
          "is_fortran_contiguous", [](V v) { return nb::bool_(v.tensor.is_fortran_contiguous()); },
          "Column-major with no gaps."),
      property(
          "is_device_accessible",
          [](V v) { return nb::bool_(v.pinned || !v.tensor.device().is_cpu()); },
          "Whether it lies on a GPU, or in host memory that its producer declared pinned."),
      property(
          "owner", [](V v) { return v.owner ? v.owner : nb::none(); },
          "The object that is viewed; None for memory of tensorbus's own."),
      property(
          "stream", [](V v) { return v.stream ? nb::cast(v.stream) : nb::none(); },
          "The stream on which the contents are valid, and after which an export orders its "
          "consumer. None if no work is known to be pending."),
      property(
          "__array_interface__", [](V v) { return array_interface(v); },
          "Version 3 of NumPy's array interface, for host memory."),
      property(
          "__cuda_array_interface__", [](V v) { return cuda_array_interface(v); },
          "Version 3 of the CUDA Array Interface, for GPU memory."),
      {},
  });
  return table.data();
}

template <class Pointer>
PyType_Slot slot(int number, Pointer* pointer) {
  return {number, reinterpret_cast<void*>(pointer)};
}

}  // namespace

Tensor Viewed::share() const {
  if (!owner && !keeper) return tensor;
  if (owner && keeper) return Tensor(tensor, keep_object(nb::make_tuple(keeper, owner)));
  return Tensor(tensor, keep_object(owner ? owner : keeper));
}

bool is_tensor_object(nb::handle object) { return Py_TYPE(object.ptr()) == tensor_type; }

const Viewed& viewed_by_self(nb::handle self) {
  if (!is_tensor_object(self)) fail<TypeError>("self must be a Tensor, not ", class_name(self));
  return viewed_by(self);
}

TensorObject* allocate_tensor_object() {
  if (spare_count > 0) {
    TensorObject* spare = spare_objects[--spare_count];
    PyObject_Init(&spare->head, tensor_type);
    return spare;
  }
  TensorObject* object = PyObject_GC_New(TensorObject, tensor_type);
  if (!object) throw nb::python_error();
  object->weak_references = nullptr;
  return object;
}

void free_tensor_object(TensorObject* object) noexcept {
  if (spare_count < spare_objects.size()) {
    spare_objects[spare_count++] = object;
  } else {
    PyObject_GC_Del(object);
  }
  Py_DECREF(tensor_type);
}

nb::object from_tensor(Tensor tensor, const Stream& stream) {
  Stream valid_on = tensor.device().is_cpu() ? stream : stream.on(tensor.device());
  return make_tensor_object([&] { return Viewed(std::move(tensor), std::move(valid_on)); });
}

void bind_tensor(nb::module_& module) {
  static char doc[] =
      "A view that owns a share of its memory, on the host or a GPU.\n\n"
      "`view`, `allocate` and messages make them. Hand one to `numpy.asarray`, "
      "`torch.from_dlpack`, `cupy.asarray` and the like: none of them copies, and each keeps the "
      "memory alive. Indexing with integers, slices, `...` and None gives further views.";
  static auto members = std::to_array<PyMemberDef>({
      {"__weaklistoffset__", T_PYSSIZET, sizeof(PyObject), READONLY, nullptr},
      {},
  });
  auto slots = std::to_array<PyType_Slot>({
      slot(Py_tp_doc, doc),
      slot(Py_tp_dealloc, destroy),
      slot(Py_tp_traverse, traverse),
      slot(Py_tp_getattro, get_attribute),
      slot(Py_tp_repr, represent),
      slot(Py_tp_members, members.data()),
      slot(Py_tp_getset, properties()),
      slot(Py_nb_bool, tensor_is_true),
      slot(Py_nb_int, tensor_to_int),
      slot(Py_nb_float, tensor_to_float),
      slot(Py_tp_richcompare, compare_tensor),
      slot(Py_tp_hash, PyType_GetSlot(&PyBaseObject_Type, Py_tp_hash)),
      slot(Py_mp_length, length),
      slot(Py_mp_subscript, index_tensor),
      slot(Py_bf_getbuffer, export_buffer),
      slot(Py_bf_releasebuffer, release_buffer),
      {},
  });
  constexpr auto flags =
      Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_DISALLOW_INSTANTIATION;
  PyType_Spec spec{"tensorbus.Tensor", sizeof(TensorObject), 0, flags, slots.data()};
  const nb::handle type = checked(PyType_FromSpec(&spec)).release();
  tensor_type = reinterpret_cast<PyTypeObject*>(type.ptr());
  add_view_methods(type);
  add_dlpack_methods(type);
  add_array_methods(type);
  module.attr("Tensor") = type;
}

}  // namespace tensorbus::python
