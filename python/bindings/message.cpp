#include "message.hpp"

#include "module.hpp"
#include "support.hpp"

namespace tensorbus::python {
namespace {

using namespace nb::literals;

nb::tuple names_of(const HeldMessage& self) {
  nb::list names;
  for (const std::string& name : self.get().names()) names.append(from_text(name));
  return nb::tuple(names);
}

std::optional<std::size_t> find(const HeldMessage& self, nb::handle name) {
  const std::string_view wanted = to_text(name, "a tensor's name");
  const auto names = self.get().names();
  const auto found = std::ranges::find(names, wanted);
  return found == names.end() ? std::nullopt : std::optional<std::size_t>(found - names.begin());
}

nb::object tensor_named(const HeldMessage& self, nb::handle name) {
  if (const auto index = find(self, name)) return self.to_python(self.get().at(*index));
  PyErr_Format(PyExc_KeyError, "the message has no tensor %R, only %R", name.ptr(),
               names_of(self).ptr());
  throw nb::python_error();
}

nb::list items_of(const HeldMessage& self) {
  // NOLINTNEXTLINE(performance-unnecessary-copy-initialization): a finaliser could release it.
  const Message message = self.get();
  nb::list items;
  for (std::size_t index = 0; index < message.size(); ++index) {
    items.append(
        nb::make_tuple(from_text(message.names()[index]), self.to_python(message.at(index))));
  }
  return items;
}

nb::object represent(nb::handle object) {
  const auto& self = nb::cast<const HeldMessage&>(object);
  std::string text = detail::concat('<', class_name(object), ' ', self.sequence());
  if (self.is_released()) return from_text(detail::concat(text, ", ", self.state(), '>'));
  const Message& message = self.get();
  for (std::size_t index = 0; index < message.size(); ++index) {
    text += detail::concat(", ", detail::quote(message.names()[index]), ": ", message.at(index));
  }
  return from_text(text + '>');
}

}  // namespace

const Message& HeldMessage::get() const {
  if (!message_) {
    fail<ClosedError>("the message has been ", state_,
                      ", so its tensors are gone: take those that you need before that");
  }
  return *message_;
}

void HeldMessage::release(const char* state) {
  if (!message_) return;
  sequence_ = message_->sequence();
  stamp_ns_ = message_->stamp_ns();
  frame_id_ = message_->frame_id();
  state_ = state;
  message_.reset();
  stream_ = {};
}

nb::object HeldMessage::to_python(Tensor tensor) const {
  // On the host the stream is only a further user: the contents do not wait for it.
  const bool on_host = tensor.device().is_cpu();
  return from_tensor(std::move(tensor), on_host ? Stream() : stream_);
}

void bind_message(nb::module_& module) {
  nb::class_<HeldMessage>(
      module, "Message",
      "One or more named tensors, read like a dict.\n\n"
      "Its memory is not reused while it, or any tensor or array made from it, lives. `release`, "
      "or a `with` block, gives up the message's own share early.",
      nb::is_weak_referenceable())
      .def_prop_ro("sequence", &HeldMessage::sequence,
                   "Counts a publisher's messages from 0. A loan gets it when it is published.")
      .def_prop_ro("stamp_ns", &HeldMessage::stamp_ns,
                   "What the publisher gave; by default the time of publishing, in ns since 1970.")
      .def_prop_ro(
          "frame_id", [](const HeldMessage& self) { return from_text(self.frame_id()); },
          "What the publisher gave; empty by default.")
      .def_prop_ro(
          "tensor", [](const HeldMessage& self) { return self.to_python(self.get().tensor()); },
          "The only tensor. Raises ValueError if there are several.")
      .def_prop_ro("names", names_of, "The names of its tensors, in the publisher's order.")
      .def("keys", names_of, "The same as `names`, so that `dict(message)` works.")
      .def("items", items_of, "Each name with its tensor.")
      .def("__getitem__", tensor_named, "name"_a)
      .def("__contains__",
           [](const HeldMessage& self, nb::handle name) {
             return PyUnicode_Check(name.ptr()) && find(self, name).has_value();
           })
      .def("__iter__", [](const HeldMessage& self) { return nb::iter(names_of(self)); })
      .def("__len__", [](const HeldMessage& self) { return self.get().size(); })
      // Without this, NumPy would make an array of the names.
      .def(
          "__array__",
          [](const HeldMessage& self, nb::handle dtype, nb::handle copy) {
            return self.to_python(self.get().tensor()).attr("__array__")(dtype, copy);
          },
          "dtype"_a = nb::none(), "copy"_a = nb::none(), "A NumPy array over its only tensor.")
      .def("__bool__", [](const HeldMessage&) { return true; })
      .def(
          "release", [](HeldMessage& self) { self.release("released"); },
          "Gives up this share of the memory. Tensors and arrays taken from it stay valid.")
      .def("__enter__", [](nb::handle self) { return nb::borrow(self); })
      .def("__exit__", [](HeldMessage& self, const nb::args&) { self.release("released"); })
      .def("__repr__", represent);
}

}  // namespace tensorbus::python
