#pragma once

#include <concepts>

#include "convert.hpp"

// `tb.Tensor` is a plain CPython type: nanobind's instances take as long to make as a whole import
// may.

namespace tensorbus::python {

/// What a `tb.Tensor` holds.
struct Viewed {
  /// Over memory that the tensor's storage keeps alive.
  Viewed(Tensor owning, Stream valid_on) : tensor(std::move(owning)), stream(std::move(valid_on)) {}
  /// Over memory that Python's objects keep alive.
  Viewed(const TensorView& view, nb::handle its_owner, nb::handle its_keeper = {})
      : tensor(view), owner(nb::borrow(its_owner)), keeper(nb::borrow(its_keeper)) {}

  /// Memory that Python owns has no storage here, so that the garbage collector sees every
  /// reference, and an import allocates nothing.
  Tensor tensor;
  /// The stream on which the contents are valid. Empty if no work is known to be pending.
  Stream stream;
  /// The stream on which its producer goes on working, if that is another.
  Stream producer;
  nb::object owner;
  /// What else keeps the memory alive, such as a buffer export or a DLPack capsule.
  nb::object keeper;
  /// Host memory that its producer says a GPU can address.
  bool pinned = false;
  /// Its allocator reuses the memory only after the work queued on `stream`.
  bool is_freed_in_order = false;

  /// The tensor with a storage, for use beyond this object's life.
  Tensor share() const;
  /// The same for work that is queued on `stream` while this lives. It may need no storage.
  Tensor lend() const { return is_freed_in_order ? tensor : share(); }
};

struct TensorObject {
  PyObject head;
  PyObject* weak_references;
  Viewed viewed;
};

bool is_tensor_object(nb::handle object);
inline const Viewed& viewed_by(nb::handle tensor) {
  return reinterpret_cast<const TensorObject*>(tensor.ptr())->viewed;
}
/// As `viewed_by`, for the `self` of a method that nanobind binds, and whose type it cannot check.
const Viewed& viewed_by_self(nb::handle self);

/// An object that is not tracked by the garbage collector yet, and whose `viewed` is not made.
TensorObject* allocate_tensor_object();
void free_tensor_object(TensorObject* object) noexcept;

/// Has `make` return its `Viewed` straight into a new object, which spares a large copy.
template <std::invocable Make>
nb::object make_tensor_object(Make&& make) {
  TensorObject* object = allocate_tensor_object();
  try {
    new (&object->viewed) Viewed(make());
  } catch (...) {
    free_tensor_object(object);
    throw;
  }
  if (object->viewed.owner || object->viewed.keeper) PyObject_GC_Track(object);
  return nb::steal(&object->head);
}

inline nb::object make_tensor_object(Viewed&& viewed) {
  return make_tensor_object([&] { return std::move(viewed); });
}

inline bool runs_backwards(const TensorView& view) {
  return std::ranges::any_of(view.strides(), [](std::int64_t stride) { return stride < 0; });
}

/// The same elements, with no negative stride on an axis that is never stepped along.
inline Tensor without_idle_reversals(const Tensor& tensor) {
  Dims strides = tensor.strides();
  for (std::size_t axis = 0; axis < tensor.rank(); ++axis) {
    if (strides[axis] < 0 && (tensor.shape()[axis] == 1 || tensor.size() == 0)) strides[axis] = 1;
  }
  return tensor.as_strided(tensor.shape(), strides);
}

template <class Function, class... Extra>
void add_method(nb::handle type, const char* name, Function&& function, const Extra&... extra) {
  nb::cpp_function_def(std::forward<Function>(function), nb::scope(type), nb::name(name),
                       nb::is_method(), extra...);
}

// tensor_methods.cpp
PyObject* index_tensor(PyObject* self, PyObject* key) noexcept;
void add_view_methods(nb::handle type);

// tensor_values.cpp
int tensor_is_true(PyObject* self) noexcept;
PyObject* tensor_to_int(PyObject* self) noexcept;
PyObject* tensor_to_float(PyObject* self) noexcept;
PyObject* compare_tensor(PyObject* self, PyObject* other, int relation) noexcept;

// export_dlpack.cpp
void add_dlpack_methods(nb::handle type);

// export_array.cpp
int export_buffer(PyObject* self, Py_buffer* buffer, int flags) noexcept;
void release_buffer(PyObject* self, Py_buffer* buffer) noexcept;
nb::object array_interface(const Viewed& viewed);
nb::object cuda_array_interface(const Viewed& viewed);
void add_array_methods(nb::handle type);

}  // namespace tensorbus::python
