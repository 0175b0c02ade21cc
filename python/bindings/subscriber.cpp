#include "tensorbus/subscriber.hpp"

#include <vector>

#include "gil.hpp"
#include "message.hpp"
#include "module.hpp"
#include "support.hpp"

namespace tensorbus::python {
namespace {

using namespace nb::literals;

struct HeldSubscriber : Subscriber {
  HeldSubscriber(std::string_view topic, const SubscriberOptions& given)
      : Subscriber(topic, given), options(given) {}

  SubscriberOptions options;
};

Delivery to_delivery(nb::handle delivery) {
  const std::string_view name = to_text(delivery, "delivery");
  if (name == "latest") return Delivery::latest;
  if (name == "lossless") return Delivery::lossless;
  fail<ArgumentError>("delivery must be 'latest' or 'lossless', not ", detail::quote(name));
}

/// None would read as "no spinning" to some and as "no limit" to others.
std::chrono::nanoseconds to_spin(nb::handle spin) {
  constexpr auto expected = "spin must be a number of seconds, from 0 to inf, not ";
  double seconds = 0;
  if (PyBool_Check(spin.ptr()) || !nb::try_cast(spin, seconds)) {
    fail<TypeError>(expected, class_name(spin));
  }
  if (!(seconds >= 0)) fail<ArgumentError>(expected, seconds);
  return to_timeout(spin).value_or(std::chrono::nanoseconds::max());
}

void construct(HeldSubscriber* self, nb::handle topic, nb::handle depth, nb::handle delivery,
               nb::handle device, nb::handle spin, nb::handle max_held) {
  const std::string_view name = to_text(topic, "topic");
  SubscriberOptions options{.depth = to_count(depth, "depth"),
                            .delivery = to_delivery(delivery),
                            .spin = to_spin(spin),
                            .max_held = to_count(max_held, "max_held")};
  if (!device.is_none()) options.device = to_device(device);
  const WithoutGil released;
  new (self) HeldSubscriber(name, options);
}

nb::object receive(HeldSubscriber& self, nb::handle seconds, nb::handle stream_argument) {
  const Timeout timeout = to_timeout(seconds);
  Stream stream = to_stream(stream_argument, self.options.device.value_or(Device()));
  const auto attempt = [&](Timeout slice) { return self.receive(slice, stream); };
  // With a device named there may be a copy to wait for.
  const bool brief = !self.options.device;
  std::optional<Message> message = brief ? attempt(no_wait) : std::nullopt;
  if (!message && !(brief && timeout == no_wait)) message = wait_interruptibly(timeout, attempt);
  if (!message) return nb::none();
  return nb::cast(HeldMessage(*std::move(message), std::move(stream)));
}

nb::object next_message(HeldSubscriber& self) {
  try {
    return receive(self, nb::none(), nb::none());
  } catch (const ClosedError&) {
    throw nb::stop_iteration();
  }
}

nb::object wait_for_any(nb::handle subscribers, nb::handle timeout) {
  const nb::tuple kept(subscribers);
  std::vector<Subscriber*> pointers;
  for (const nb::handle subscriber : kept) {
    if (!nb::isinstance<HeldSubscriber>(subscriber)) {
      fail<TypeError>("wait_any takes subscribers, not ", class_name(subscriber));
    }
    pointers.push_back(nb::cast<HeldSubscriber*>(subscriber));
  }
  const auto index = wait_interruptibly(to_timeout(timeout),
                                        [&](Timeout slice) { return wait_any(pointers, slice); });
  return index ? nb::borrow(kept[*index]) : nb::none();
}

/// Imported on first use, since asyncio takes longer to import than all of tensorbus.
nb::object asyncio_part(const char* name) {
  return nb::module_::import_("tensorbus._asyncio").attr(name);
}

}  // namespace

void bind_subscriber(nb::module_& module) {
  const SubscriberOptions defaults;
  nb::class_<HeldSubscriber>(module, "Subscriber",
                             "Reads a topic. Any thread may call it.\n\n"
                             "`for` and `async for` give its messages until it is closed.",
                             nb::is_weak_referenceable())
      .def("__init__", construct, "topic"_a, "depth"_a = defaults.depth, "delivery"_a = "latest",
           "device"_a = nb::none(), nb::kw_only(),
           "spin"_a.none() = std::chrono::duration<double>(defaults.spin).count(),
           "max_held"_a = defaults.max_held,
           "Gets every message that running publishers send from now on.\n\n"
           "`depth` messages of each publisher may wait. With 'latest' delivery a full queue drops "
           "its oldest; with 'lossless' the publisher waits. Tensors on another device than "
           "`device` are copied to it; None takes them where they lie. `receive` polls for `spin` "
           "seconds before it sleeps, and raises LimitError while `max_held` messages are alive.")
      .def("receive", receive, "timeout"_a = nb::none(), "stream"_a = nb::none(),
           "The oldest waiting message, read-only, or None after `timeout` seconds.\n\n"
           "Work on `stream` sees it finished, and its memory is reused only after the work queued "
           "there when it is released. Raises ClosedError once the subscriber is closed.")
      .def(
          "receive_async",
          [](nb::handle self, nb::handle timeout, nb::handle stream) {
            to_timeout(timeout);
            return asyncio_part("receive")(self, timeout, stream);
          },
          "timeout"_a = nb::none(), "stream"_a = nb::none(),
          "`receive` for asyncio. Cancelling it loses no message.")
      .def("__iter__", [](nb::handle self) { return nb::borrow(self); })
      .def("__next__", next_message)
      .def("__aiter__", [](nb::handle self) { return nb::borrow(self); })
      .def("__anext__", [](nb::handle self) { return asyncio_part("next_message")(self); })
      .def("fileno", &Subscriber::fileno,
           "A descriptor for `poll`: readable while a message waits, and once the subscriber is "
           "closed. Call `receive(0)` then; it may find none.")
      .def_prop_ro("dropped", &Subscriber::dropped, "How many messages it has missed.")
      .def_prop_ro("stats", &Subscriber::stats, "Its figures at this moment.")
      .def_prop_ro("publisher_count", &Subscriber::publisher_count,
                   "How many publishers are connected.")
      .def_prop_ro(
          "topic", [](const HeldSubscriber& self) { return from_text(self.topic()); }, "Its topic.")
      .def_prop_ro("closed", &Subscriber::closed, "Whether it has been closed.")
      .def("close", &Subscriber::close, nb::call_guard<WithoutGil>(),
           "Ends other threads' waits. Messages that were received stay valid.")
      .def("__enter__", [](nb::handle self) { return nb::borrow(self); })
      .def("__exit__",
           [](HeldSubscriber& self, const nb::args&) {
             const WithoutGil released;
             self.close();
           })
      .def("__repr__", [](const HeldSubscriber& self) {
        return from_text(detail::concat("<tensorbus.Subscriber ", detail::quote(self.topic()),
                                        self.closed() ? ", closed>" : ">"));
      });
  module.def("wait_any", wait_for_any, "subscribers"_a, "timeout"_a = nb::none(),
             "A subscriber whose `receive` will not block, or None after `timeout` seconds. Of "
             "several, it is the one whose message was sent first.");
}

}  // namespace tensorbus::python
