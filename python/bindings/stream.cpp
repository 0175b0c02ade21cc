#include "stream.hpp"

#include <nanobind/stl/string.h>

#include "gil.hpp"
#include "keeper.hpp"
#include "module.hpp"
#include "support.hpp"
#include "tensorbus/memory.hpp"

namespace tensorbus::python {
namespace {

using namespace nb::literals;

constexpr std::uintptr_t legacy_stream = 1;

/// The handle of another library's stream, or an invalid object.
nb::object foreign_handle(nb::handle stream) {
  // PyTorch's and CuPy's own attributes, from before the protocol, and faster than it.
  if (nb::object handle = optional_attribute(stream, "cuda_stream"_name)) return handle;
  if (const nb::object protocol = optional_attribute(stream, "__cuda_stream__"_name)) {
    const nb::object answer = PyCallable_Check(protocol.ptr()) ? protocol() : protocol;
    if (!PyTuple_Check(answer.ptr()) || nb::len(answer) != 2 || !answer[0].equal(nb::int_(0))) {
      fail<TypeError>("__cuda_stream__ of ", class_name(stream), " must give (0, handle), not ",
                      describe(answer));
    }
    return answer[1];
  }
  const std::string type = class_name(stream);
  if (type.starts_with("cupy.cuda.stream.")) return attribute(stream, "ptr"_name);
  if (type.ends_with(".CUstream") || type.ends_with(".cudaStream_t")) return nb::int_(stream);
  return {};
}

std::optional<Device> foreign_device(nb::handle stream) {
  nb::object index = optional_attribute(stream, "device_index"_name);
  if (!index) index = optional_attribute(stream, "device_id"_name);
  int number = -1;
  if (!index || !nb::try_cast(index, number) || number < 0) return {};
  return Device::cuda(number);
}

Stream borrow_stream(nb::handle stream, nb::handle device) {
  if (device.is_none()) {
    const Stream found = to_stream(stream, Device::cpu());
    return found ? found : to_stream(stream, Device::cuda());
  }
  const Device named = to_device(device);
  if (!named.is_cpu()) return to_stream(stream, named).on(named);
  if (to_stream(stream, Device::cuda()).handle() > legacy_stream) {
    fail<ArgumentError>("the CPU has no streams: name the GPU of stream ", describe(stream));
  }
  return {};
}

}  // namespace

void StreamArgument::parse(nb::handle argument) {
  nb::object handle = nb::borrow(argument);
  if (!PyLong_CheckExact(argument.ptr())) {
    if (nb::isinstance<Stream>(argument)) {
      stream_ = nb::cast<const Stream&>(argument);
      return;
    }
    if (nb::object foreign = foreign_handle(argument)) {
      handle = std::move(foreign);
      device_ = foreign_device(argument);
      owner_ = argument;
    } else if (!PyIndex_Check(argument.ptr()) || PyBool_Check(argument.ptr())) {
      fail<TypeError>("stream must be a tensorbus, torch, CuPy or cuda.core stream, an integer ",
                      "handle or None, not ", class_name(argument));
    }
  }
  const std::int64_t number = to_integer(handle, "stream");
  // Past the special values, a handle is an address; the driver would crash on one this low.
  constexpr std::int64_t lowest_address = 4096;
  if (number < -1 || (number > 2 && number < lowest_address)) {
    fail<ArgumentError>(number, " is no stream handle: pass 0 or 1 for the default stream, 2 for ",
                        "the thread's, or a cudaStream_t");
  }
  skips_ordering_ = number == -1;
  if (!skips_ordering_) handle_ = number;
}

Stream StreamArgument::resolve(Device device) const {
  if (!handle_) return stream_;
  // A bare 0 is also the handle of the CPU's stream, and must not start a GPU driver.
  if (*handle_ == 0 && !device_ && device.is_cpu()) return {};
  if (device_) {
    device = *device_;
  } else if (device.is_cpu()) {
    device = device_of_stream(*handle_);
  }
  return Stream::borrow(*handle_, device, owner_ ? keep_object(owner_) : Ref<Storage>());
}

StreamArgument to_ordering_stream(nb::handle stream) {
  StreamArgument argument(stream);
  if (argument.skips_ordering()) {
    fail<ArgumentError>("stream=-1 is for view alone: here, name a stream or pass None");
  }
  return argument;
}

Stream to_stream(nb::handle stream, Device device) {
  return stream.is_none() ? Stream() : to_ordering_stream(stream).resolve(device);
}

Stream hand_over(const Stream& producer, const Stream& consumer) {
  if (!producer || producer == consumer) return consumer;
  if (!consumer) {
    const WithoutGil released;
    producer.synchronize();
    return consumer;
  }
  // A wait across the edge of a capture would end it: the legacy stream cannot join one, and one
  // cannot depend on work outside it. A capture runs nothing, so there is nothing to order yet.
  if (producer.handle() != legacy_stream && producer.is_capturing()) {
    if (consumer.handle() == legacy_stream) return producer;
  } else if (consumer.handle() != legacy_stream && consumer.is_capturing()) {
    return consumer;
  }
  consumer.wait_for(producer);
  return consumer;
}

void bind_stream(nb::module_& module) {
  nb::class_<Stream>(module, "Stream",
                     "A queue of GPU work. Other libraries take it as they take any CUDA stream: "
                     "by its `handle`, or by the `__cuda_stream__` protocol.")
      .def(
          "__init__",
          [](Stream* self, nb::handle device) {
            const Device named = to_device(device);
            const WithoutGil released;
            new (self) Stream(Stream::create(named));
          },
          "device"_a = "cuda:0",
          "Makes a non-blocking stream. One of the CPU stands for no stream: work is done at once.")
      .def_static("borrow", borrow_stream, "stream"_a, "device"_a = nb::none(),
                  "Wraps another library's stream, and keeps it alive; or a handle, which must "
                  "outlive its uses. `device` is needed only for a default stream of another GPU "
                  "than cuda:0.")
      .def_prop_ro("handle", &Stream::handle,
                   "The `cudaStream_t`: 1 for the legacy default stream, 0 on the CPU.")
      .def_prop_ro(
          "device", [](const Stream& self) { return self.device().name(); },
          "Where its work runs: 'cuda:N' or 'cpu'.")
      .def_prop_ro("is_capturing", &Stream::is_capturing,
                   "Whether it is being captured into a CUDA graph.")
      .def("synchronize", &Stream::synchronize, nb::call_guard<WithoutGil>(),
           "Blocks until the work queued so far has finished.")
      .def(
          "wait_for",
          [](const Stream& self, nb::handle other) {
            const Stream awaited = to_stream(other, self.device());
            const WithoutGil released;
            self.wait_for(awaited);
          },
          "other"_a,
          "Orders later work on this stream after the work queued on `other` so far. The caller "
          "does not wait, unless this is a stream of the CPU.")
      .def("__cuda_stream__", [](const Stream& self) { return nb::make_tuple(0, self.handle()); })
      .def(
          "__eq__", [](const Stream& self, const Stream& other) { return self == other; },
          nb::is_operator())
      .def("__hash__", &Stream::handle)
      .def("__repr__", [](const Stream& self) {
        return detail::concat("<tensorbus.Stream 0x", std::hex, self.handle(), " on ",
                              self.device(), ">");
      });
}

}  // namespace tensorbus::python
