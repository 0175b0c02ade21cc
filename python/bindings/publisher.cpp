#include "tensorbus/publisher.hpp"

#include <vector>

#include "gil.hpp"
#include "import.hpp"
#include "keeper.hpp"
#include "message.hpp"
#include "module.hpp"
#include "support.hpp"

namespace tensorbus::python {
namespace {

using namespace nb::literals;

/// Repeats `attempt(Timeout)` while it throws `TimeoutError` and time is left. If it is `brief`
/// when it need not wait, the first attempt keeps the GIL.
template <class Attempt>
void until_there_is_room(Timeout timeout, bool brief, Attempt&& attempt) {
  std::optional<TimeoutError> refusal;
  const auto succeeds = [&](Timeout slice) {
    try {
      attempt(slice);
      return true;
    } catch (const TimeoutError& error) {
      refusal = error;
      return false;
    }
  };
  if (brief && succeeds(no_wait)) return;
  if (!wait_interruptibly(timeout, succeeds)) throw *refusal;
}

/// `tb.Loan`. It gives up its share once it is published, so that a variable left over from a
/// `with` block holds no slot.
class HeldLoan : public HeldMessage {
 public:
  HeldLoan(Loan loan, const Stream& stream, Timeout timeout)
      : HeldMessage(loan, stream), loan_(std::move(loan)), timeout_(timeout) {}

  Loan& loan() {
    get();
    return *loan_;
  }

  void publish(Timeout timeout) {
    Loan shared = loan();  // Another thread may release this object while the GIL is free.
    until_there_is_room(timeout ? timeout : timeout_, true,
                        [&](Timeout slice) { shared.publish(slice); });
    finish("published");
  }

  void finish(const char* state) {
    release(state);
    loan_.reset();
  }

 private:
  std::optional<Loan> loan_;
  Timeout timeout_;
};

/// Closing waits for the GPU, which must not hold up Python's other threads.
struct HeldPublisher : Publisher {
  using Publisher::Publisher;
  ~HeldPublisher() {
    const WithoutGil released;
    close();
  }
};

SendOptions to_options(nb::handle stamp_ns, nb::handle frame_id) {
  SendOptions options;
  if (!stamp_ns.is_none()) options.stamp_ns = to_integer(stamp_ns, "stamp_ns");
  if (!frame_id.is_none()) options.frame_id = to_text(frame_id, "frame_id");
  return options;
}

/// The pairs of a dict, a `Message` or another mapping; an invalid object for anything else.
nb::object items_if_mapping(nb::handle object) {
  if (PyDict_Check(object.ptr())) return checked(PyDict_Items(object.ptr()));
  if (nb::isinstance<HeldMessage>(object)) return call_method(object, "items"_name);
  const bool is_array = is_tensor_object(object) || producer_of(object).library != Library::other;
  if (is_array || !nb::hasattr(object, "items") || !nb::hasattr(object, "keys")) return {};
  return nb::list(call_method(object, "items"_name));
}

std::vector<TensorSpec> to_specs(nb::handle shapes) {
  const nb::object items = items_if_mapping(shapes);
  if (!items) fail<TypeError>("loan needs a shape and a dtype, or a dict: name -> (shape, dtype)");
  std::vector<TensorSpec> specs;
  for (const nb::handle item : items) {
    const std::string name(to_text(nb::object(item[0]), "a tensor's name"));
    const nb::object pair = item[1];
    if (!(PyTuple_Check(pair.ptr()) || PyList_Check(pair.ptr())) || nb::len(pair) != 2) {
      fail<TypeError>(detail::quote(name), " needs a pair (shape, dtype), not ", describe(pair));
    }
    specs.push_back({name, to_dims(nb::object(pair[0])), to_dtype(nb::object(pair[1]))});
  }
  return specs;
}

HeldLoan loan(HeldPublisher& self, nb::handle shape, nb::handle dtype, nb::handle stream,
              nb::handle stamp_ns, nb::handle frame_id, nb::handle seconds) {
  SendOptions options = to_options(stamp_ns, frame_id);
  options.stream = to_stream(stream, self.device());
  const Timeout timeout = to_timeout(seconds);
  std::optional<Loan> loaned;
  const auto take = [&](const auto&... what) {
    until_there_is_room(timeout, true, [&](Timeout slice) {
      options.timeout = slice;
      loaned = self.loan(what..., options);
    });
  };
  if (dtype.is_none()) {
    take(std::span<const TensorSpec>(to_specs(shape)));
  } else {
    take(to_dims(shape), to_dtype(dtype));
  }
  return {*std::move(loaned), options.stream, timeout};
}

void send(HeldPublisher& self, nb::handle data, nb::handle stream, nb::handle stamp_ns,
          nb::handle frame_id, nb::handle seconds) {
  SendOptions options = to_options(stamp_ns, frame_id);
  if (nb::isinstance<HeldMessage>(data) && !nb::isinstance<HeldLoan>(data)) {
    const auto& forwarded = nb::cast<const HeldMessage&>(data);
    if (stamp_ns.is_none()) options.stamp_ns = forwarded.stamp_ns();
    if (frame_id.is_none()) options.frame_id = forwarded.frame_id();
  }
  const Timeout timeout = to_timeout(seconds);
  const StreamArgument argument = to_ordering_stream(stream);
  Device gpu = self.device();
  std::size_t bytes = 0;
  // If the caller names no stream, it goes on with these, and may overwrite what is being sent.
  std::vector<Stream> producers;
  const auto import = [&](nb::handle array) {
    const Viewed viewed = import_or_copy(array, argument);
    if (gpu.is_cpu()) gpu = viewed.tensor.device();
    bytes += viewed.tensor.nbytes();
    if (viewed.stream && !argument.is_named()) {
      if (is_in_capture(viewed)) {
        fail<Error>("cannot send ", viewed.tensor, " while its stream is being captured into a ",
                    "CUDA graph: send it after the replay");
      }
      if (viewed.producer) producers.push_back(viewed.producer);
    }
    return viewed.owner.is(array) ? viewed.lend() : viewed.share();
  };
  const auto publish = [&](const auto& tensors) {
    options.stream = argument.resolve(gpu);
    until_there_is_room(timeout, gpu.is_cpu() && bytes <= brief_copy_bytes, [&](Timeout slice) {
      options.timeout = slice;
      self.send(tensors, options);
    });
  };
  if (const nb::object items = items_if_mapping(data)) {
    std::vector<NamedTensor> tensors;
    for (const nb::handle item : items) {
      const std::string name(to_text(nb::object(item[0]), "a tensor's name"));
      try {
        tensors.push_back({name, import(nb::object(item[1]))});
      } catch (const TypeError& cause) {
        fail<TypeError>(detail::quote(name), ": ", cause.what());
      }
    }
    publish(std::span<const NamedTensor>(tensors));
  } else {
    publish(import(data));
  }
  for (const Stream& producer : producers) hand_back(Stream().on(producer.device()), producer);
  release_dropped_objects();
}

void bind_loan(nb::module_& module) {
  nb::class_<HeldLoan, HeldMessage>(
      module, "Loan",
      "A message being written, in memory that is not initialised.\n\n"
      "A `with` block publishes it at its end, unless it raises; dropping it publishes nothing. "
      "Once it is published its tensors are read-only, and arrays made from them must not be "
      "written.")
      .def_prop_rw(
          "stamp_ns", [](const HeldLoan& self) { return self.stamp_ns(); },
          [](HeldLoan& self, nb::handle stamp) {
            self.loan().set_stamp_ns(to_integer(stamp, "stamp_ns"));
          },
          "May be set until it is published. By default it is the time of publishing.")
      .def_prop_rw(
          "frame_id", [](const HeldLoan& self) { return from_text(self.frame_id()); },
          [](HeldLoan& self, nb::handle text) {
            self.loan().set_frame_id(to_text(text, "frame_id"));
          },
          "May be set until it is published.")
      .def(
          "publish", [](HeldLoan& self, nb::handle timeout) { self.publish(to_timeout(timeout)); },
          "timeout"_a = nb::none(),
          "Hands the message over, and gives up this share of it. Never waits for the GPU.\n\n"
          "It waits only if the room that `loan` saw has been taken since: for `timeout`, or else "
          "the loan's. After TimeoutError it can be called again.")
      .def(
          "release", [](HeldLoan& self) { self.finish("released"); },
          "Gives the memory back without publishing it.")
      .def("__exit__", [](HeldLoan& self, const nb::args& raised) {
        if (self.is_released()) return;
        if (nb::bool_(raised) && !raised[0].is_none()) return self.finish("released");
        self.publish({});
      });
}

}  // namespace

void bind_publisher(nb::module_& module) {
  bind_loan(module);
  nb::class_<HeldPublisher>(module, "Publisher", "Writes to a topic. Any thread may call it.",
                            nb::is_weak_referenceable())
      .def(
          "__init__",
          [](HeldPublisher* self, nb::handle topic, nb::handle device, bool keep_last,
             nb::handle memory_limit) {
            const std::string_view name = to_text(topic, "topic");
            PublisherOptions options{.device = to_device(device), .keep_last = keep_last};
            if (!memory_limit.is_none()) {
              options.memory_limit = to_count(memory_limit, "memory_limit");
            }
            const WithoutGil released;
            new (self) HeldPublisher(name, options);
          },
          "topic"_a, "device"_a = "cpu", nb::kw_only(), "keep_last"_a = false,
          "memory_limit"_a = nb::none(),
          "Subscribers that exist by now get its first message.\n\n"
          "`keep_last` gives the last message to each subscriber that joins later. `memory_limit` "
          "is the most bytes that its pool may hold: by default a quarter of the device's memory.")
      .def("loan", loan, "shape"_a, "dtype"_a = nb::none(), nb::kw_only(), "stream"_a = nb::none(),
           "stamp_ns"_a = nb::none(), "frame_id"_a = nb::none(), "timeout"_a = nb::none(),
           "Memory to write a message into: `loan(shape, dtype)`, or `loan({name: (shape, "
           "dtype)})`.\n\n"
           "Readers see it after the work queued on `stream` when it is published. Raises "
           "TimeoutError if a lossless subscriber has no room for `timeout` seconds, and "
           "LimitError if the pool is full.")
      .def("send", send, "data"_a, nb::kw_only(), "stream"_a = nb::none(),
           "stamp_ns"_a = nb::none(), "frame_id"_a = nb::none(), "timeout"_a = nb::none(),
           "Publishes an array, or a dict of them, of any layout and device, with one copy.\n\n"
           "A contiguous tensor from `allocate` on this publisher's device is not copied, and "
           "becomes read-only. Host memory may be changed once this returns; GPU memory, by later "
           "work on `stream`, or on its own stream if none is named. Raises as `loan` does.")
      .def(
          "wait_for_subscribers",
          [](HeldPublisher& self, nb::handle count, nb::handle timeout) {
            const std::size_t wanted = to_count(count, "count");
            return wait_interruptibly(to_timeout(timeout), [&](Timeout slice) {
              return self.wait_for_subscribers(wanted, slice);
            });
          },
          "count"_a = 1, "timeout"_a = nb::none(),
          "True once there are `count` subscribers; False when the time is up.")
      .def_prop_ro("subscriber_count", &Publisher::subscriber_count,
                   "How many subscribers are connected.")
      .def_prop_ro(
          "topic", [](const HeldPublisher& self) { return from_text(self.topic()); }, "Its topic.")
      .def_prop_ro(
          "device", [](const HeldPublisher& self) { return from_text(self.device().name()); },
          "Where its messages lie.")
      .def_prop_ro("stats", &Publisher::stats, "Its figures at this moment.")
      .def_prop_ro("closed", &Publisher::closed, "Whether it has been closed.")
      .def(
          "close", &Publisher::close, nb::call_guard<WithoutGil>(),
          "Waits for the GPU work of what it has published, all of which is still delivered. Other "
          "threads' waits end with ClosedError.")
      .def("__enter__", [](nb::handle self) { return nb::borrow(self); })
      .def("__exit__",
           [](HeldPublisher& self, const nb::args&) {
             const WithoutGil released;
             self.close();
           })
      .def("__repr__", [](const HeldPublisher& self) {
        return from_text(detail::concat("<tensorbus.Publisher ", detail::quote(self.topic()),
                                        " on ", self.device(), self.closed() ? ", closed>" : ">"));
      });
}

}  // namespace tensorbus::python
