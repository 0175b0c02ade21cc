#pragma once

#include <nanobind/nanobind.h>

#include <stdexcept>
#include <string>
#include <string_view>

#include "tensorbus/stream.hpp"
#include "tensorbus/tensor.hpp"
#include "tensorbus/timeout.hpp"

// Between Python's objects and the library's. Every function here needs the GIL, but the C++ values
// that they give may be dropped on any thread, at any time.

namespace tensorbus::python {

namespace nb = nanobind;

/// Python raises `TypeError`.
class TypeError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Anything that `tb.view` takes, with no copy. Work on `stream` sees what its producer has queued.
Tensor to_tensor(nb::handle array, const Stream& stream = {});
/// The same, for a caller that copies anyway: it also takes what only a copy can put right.
Tensor to_tensor_or_copy(nb::handle array, const Stream& stream = {});
/// None, a `tb.Stream`, another library's stream, or a handle. One that does not know its own GPU
/// is taken for a stream of `device`; if that is the CPU, the driver is asked.
Stream to_stream(nb::handle stream, Device device);
DType to_dtype(nb::handle dtype);
Device to_device(nb::handle device);
/// An integer or a sequence of them. `what` names the argument in errors.
Dims to_dims(nb::handle dims, const char* what = "shape");
/// Seconds, or None for no limit.
Timeout to_timeout(nb::handle seconds);
/// A `str`. The result lives as long as `text` does.
std::string_view to_text(nb::handle text, const char* what);

/// A `tb.Tensor` whose contents are valid on `stream`. Whoever it is exported to waits for that.
nb::object from_tensor(Tensor tensor, const Stream& stream = {});
/// A `numpy.dtype`.
nb::object from_dtype(DType dtype);
nb::object from_dims(const Dims& dims);
/// Bytes that are not UTF-8 are shown as escapes.
nb::object from_text(std::string_view text);

// `Stream` itself is bound as `tb.Stream`, so `nb::cast` makes one.

/// The name of the object's type, for errors.
std::string class_name(nb::handle object);

}  // namespace tensorbus::python
