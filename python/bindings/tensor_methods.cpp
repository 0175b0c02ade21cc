#include "support.hpp"
#include "tensor_object.hpp"

namespace tensorbus::python {
namespace {

using namespace nb::literals;

nb::object derive(Viewed viewed, Tensor tensor) {
  viewed.tensor = std::move(tensor);
  return make_tensor_object(std::move(viewed));
}

/// `f(2, 3)` and `f((2, 3))` mean the same, as in NumPy and PyTorch.
Dims spread_dims(const nb::args& arguments, const char* what) {
  return to_dims(arguments.size() == 1 ? arguments[0] : nb::handle(arguments), what);
}

Tensor insert_axis(const Tensor& tensor, std::size_t position) {
  Dims shape = tensor.shape();
  Dims strides = tensor.strides();
  shape.push_back(1);
  strides.push_back(0);
  std::rotate(shape.begin() + position, shape.end() - 1, shape.end());
  std::rotate(strides.begin() + position, strides.end() - 1, strides.end());
  return tensor.as_strided(shape, strides);
}

Tensor apply_slice(const Tensor& tensor, std::size_t axis, nb::handle slice) {
  Py_ssize_t begin = 0;
  Py_ssize_t end = 0;
  Py_ssize_t step = 0;
  if (PySlice_Unpack(slice.ptr(), &begin, &end, &step) < 0) throw nb::python_error();
  PySlice_AdjustIndices(tensor.shape()[axis], &begin, &end, step);
  return tensor.slice(axis, begin, end, step);
}

Tensor apply_integer(const Tensor& tensor, std::size_t axis, nb::handle number) {
  if (PyBool_Check(number.ptr()) || !PyIndex_Check(number.ptr()) ||
      PySequence_Check(number.ptr())) {
    fail<TypeError>("a tensor takes integers, slices, ... and None as indices; ",
                    class_name(number), " would need a copy");
  }
  const std::int64_t index = to_integer(number, "an index");
  const std::int64_t extent = tensor.shape()[axis];
  if (index < -extent || index >= extent) {
    fail<std::out_of_range>("the index ", index, " is outside an axis of length ", extent);
  }
  return tensor.select(axis, index < 0 ? index + extent : index);
}

Tensor apply_indices(Tensor tensor, const nb::tuple& indices) {
  std::size_t consumed = 0;
  std::size_t ellipses = 0;
  for (const nb::handle index : indices) {
    ellipses += index.is(Py_Ellipsis);
    consumed += !index.is(Py_Ellipsis) && !index.is_none();
  }
  if (ellipses > 1) fail<std::out_of_range>("an index may have only one ...");
  if (consumed > tensor.rank()) {
    fail<std::out_of_range>(consumed, " indices are too many for ", tensor);
  }
  const std::size_t skipped = tensor.rank() - consumed;
  std::size_t axis = 0;
  for (const nb::handle index : indices) {
    if (index.is(Py_Ellipsis)) {
      axis += skipped;
    } else if (index.is_none()) {
      tensor = insert_axis(tensor, axis++);
    } else if (PySlice_Check(index.ptr())) {
      tensor = apply_slice(tensor, axis++, index);
    } else {
      tensor = apply_integer(tensor, axis, index);
    }
  }
  return tensor;
}

}  // namespace

PyObject* index_tensor(PyObject* self, PyObject* key) noexcept {
  return guarded([&] {
    const nb::tuple indices =
        PyTuple_Check(key) ? nb::borrow<nb::tuple>(key) : nb::make_tuple(nb::handle(key));
    return derive(viewed_by(self), apply_indices(viewed_by(self).tensor, indices));
  });
}

void add_view_methods(nb::handle type) {
  add_method(
      type, "reshape",
      [](nb::handle self, const nb::args& shape) {
        const Viewed& viewed = viewed_by_self(self);
        return derive(viewed, viewed.tensor.reshape(spread_dims(shape, "shape")));
      },
      "shape"_a,
      "A view of another shape; one extent may be -1. Raises ValueError if that needs a copy.");
  add_method(
      type, "permute",
      [](nb::handle self, const nb::args& numbers) {
        const Viewed& viewed = viewed_by_self(self);
        const auto rank = static_cast<std::int64_t>(viewed.tensor.rank());
        Dims axes = spread_dims(numbers, "axes");
        for (std::int64_t& axis : axes) axis += axis < 0 && axis >= -rank ? rank : 0;
        return derive(viewed, viewed.tensor.permute(axes));
      },
      "axes"_a, "A view with the axes in this order: `permute(2, 0, 1)` turns HWC into CHW.");
  add_method(
      type, "broadcast_to",
      [](nb::handle self, const nb::args& shape) {
        const Viewed& viewed = viewed_by_self(self);
        return derive(viewed, viewed.tensor.broadcast_to(spread_dims(shape, "shape")));
      },
      "shape"_a, "A view stretched by NumPy's rules. It is read-only if it repeats elements.");
  add_method(
      type, "reinterpret",
      [](nb::handle self, nb::handle dtype) {
        const Viewed& viewed = viewed_by_self(self);
        return derive(viewed, viewed.tensor.reinterpret(to_dtype(dtype)));
      },
      "dtype"_a,
      "A view of the same bytes as another dtype. For one of another size the last axis must be "
      "contiguous, and its length changes.");
  add_method(
      type, "as_strided",
      [](nb::handle self, nb::handle shape, nb::handle strides, nb::handle offset) {
        const Viewed& viewed = viewed_by_self(self);
        return derive(viewed, viewed.tensor.as_strided(to_dims(shape), to_dims(strides, "strides"),
                                                       to_integer(offset, "offset")));
      },
      "shape"_a, "strides"_a, "offset"_a = 0,
      "A view of any layout inside the bytes that this one spans. `strides` and `offset` count "
      "elements.");
  add_method(
      type, "record_stream",
      [](nb::handle self, nb::handle stream) {
        const Tensor& tensor = viewed_by_self(self).tensor;
        record_stream(tensor, to_stream(stream, tensor.device()).on(tensor.device()));
      },
      "stream"_a.none(),
      "Says that `stream` uses this tensor too, so that its memory is published or reused only "
      "after the work queued there by then. Does nothing for memory that is not tensorbus's.");
}

}  // namespace tensorbus::python
