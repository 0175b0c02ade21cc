// The compiled half of `tensorbus.Server`. python/tensorbus/_server.py has its keywords.
#include "tensorbus/server.hpp"

#include <mutex>

#include "gil.hpp"
#include "module.hpp"
#include "record.hpp"
#include "serve/model_access.hpp"
#include "serve/settings.hpp"
#include "support.hpp"

namespace tensorbus::python {
namespace {

using namespace nb::literals;

class HeldServer {
 public:
  HeldServer(const Model& model, ServerOptions options)
      : server(detail::ModelAccess::share(model), noting_rejections(options)) {}

  /// Whether it published, and what it rejected. Python's handler is called later, with the GIL.
  nb::tuple step(Timeout timeout) {
    const std::unique_lock serving(serving_, std::try_to_lock);
    if (!serving) fail<Error>("another thread is serving with this server");
    bool published = false;
    rejections_.clear();
    wait_interruptibly(timeout, [&](Timeout slice) {
      published = server.step(slice);
      return published || !rejections_.empty();
    });
    nb::list rejected;
    for (const auto& [what, reason] : rejections_) {
      rejected.append(nb::make_tuple(from_text(what), from_text(reason)));
    }
    return nb::make_tuple(published, rejected);
  }

  Server server;

 private:
  const ServerOptions& noting_rejections(ServerOptions& options) {
    options.on_reject = [this](const Rejection& rejection) { rejections_.push_back(rejection); };
    return options;
  }

  std::mutex serving_;
  std::vector<Rejection> rejections_;
};

std::string text_at(nb::handle row, int index, const char* what) {
  const nb::object text = row[index];
  return std::string(to_text(text, what));
}

void construct(HeldServer* self, const Model& model, const nb::list& inputs, nb::handle output,
               nb::handle out_device, const nb::list& state, const nb::list& settings) {
  ServerOptions options{.output = std::string(to_text(output, "a topic"))};
  for (const nb::handle row : inputs) {
    options.inputs.push_back({text_at(row, 0, "a topic"), text_at(row, 1, "an input's name"),
                              text_at(row, 2, "a topic")});
  }
  for (const nb::handle row : state) {
    options.state.push_back(
        {text_at(row, 0, "an output's name"), text_at(row, 1, "an input's name")});
  }
  if (!out_device.is_none()) options.out_device = to_device(out_device);
  std::vector<detail::Choice> choices;
  for (const nb::handle row : settings) {
    choices.push_back({text_at(row, 0, "a setting"), text_at(row, 1, "a setting's value")});
  }
  apply_choices(options, choices, detail::Spelling::key);
  const WithoutGil released;
  new (self) HeldServer(model, std::move(options));
}

nb::dict latency_of(const ServerStats& stats) {
  nb::dict stages;
  for (const auto& [name, times] : stats.latency) stages[from_text(name)] = times;
  return stages;
}

}  // namespace

void bind_server(nb::module_& module) {
  Record<ServerStats>(module, "ServerStats", "What a server has done since it was made.")
      .field("received", &ServerStats::received, "Messages, of all its input topics.")
      .field("published", &ServerStats::published, "Results.")
      .field("rejected", &ServerStats::rejected, "Inputs that gave no result.")
      .field("dropped", &ServerStats::dropped, "Messages that were missed, or gave way.")
      .field("unmatched", &ServerStats::unmatched, "With `match`, messages that found no partners.")
      .field("bytes_copied", &ServerStats::bytes_copied, "Between devices, and into a batch.")
      .field("joined", &ServerStats::joined, "Runs that were one launch from frame to result.")
      .field("graph_problem", &ServerStats::graph_problem, "Why that graph could not be made.")
      .field("model", &ServerStats::model, "A `ModelStats`.")
      .computed("latency", latency_of, "A `LatencyHistogram` for each stage of a run.");

  nb::class_<HeldServer>(module, "_Server")
      .def("__init__", construct, "model"_a, "inputs"_a, "output"_a.none(), "out_device"_a.none(),
           "state"_a, "settings"_a)
      .def(
          "step",
          [](HeldServer& self, nb::handle timeout) { return self.step(to_timeout(timeout)); },
          "timeout"_a.none())
      .def(
          "wait_for_subscribers",
          [](HeldServer& self, nb::handle count, nb::handle timeout) {
            const std::size_t wanted = to_count(count, "count");
            return wait_interruptibly(to_timeout(timeout), [&](Timeout slice) {
              return self.server.wait_for_subscribers(wanted, slice);
            });
          },
          "count"_a, "timeout"_a.none())
      .def_prop_ro("stats", [](const HeldServer& self) { return self.server.stats(); })
      .def("close", [](HeldServer& self) {
        const WithoutGil released;
        self.server.close();
      });
}

}  // namespace tensorbus::python
