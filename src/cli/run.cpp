#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <future>
#include <memory>

#include "cli/commands.hpp"
#include "cli/interrupt.hpp"
#include "cli/json.hpp"
#include "cli/options.hpp"
#include "tensor/text.hpp"
#include "tensorbus/error.hpp"
#include "tensorbus/ort/backends.hpp"
#include "tensorbus/server.hpp"

namespace tensorbus::cli {
namespace {

using detail::concat;
using detail::quote;

// A run cannot be interrupted, and once the topics are closed its result has nowhere to go.
constexpr std::chrono::seconds run_patience{1};

struct Arguments {
  std::string path;
  std::vector<std::string> inputs;
  std::string device = "auto";
  std::string output_device;
  std::vector<std::string> provider_options;
  std::optional<std::uint64_t> count, wait, depth, threads;
  bool json = false;
  ModelOptions model;
  ServerOptions server;
};

/// A camera that sends the wrong thing does so many times a second: one line a second is enough.
class RejectionLog {
 public:
  void operator()(const Rejection& rejection) {
    const auto now = std::chrono::steady_clock::now();
    if (rejection.reason == last_reason_ && now - last_time_ < std::chrono::seconds(1)) {
      ++unshown_;
      return;
    }
    if (unshown_ > 0) report(concat("rejected ", unshown_, " more for the same reason"));
    report(concat("rejected ", rejection.what, ": ", rejection.reason));
    last_reason_ = rejection.reason;
    last_time_ = now;
    unshown_ = 0;
  }

 private:
  std::string last_reason_;
  std::chrono::steady_clock::time_point last_time_;
  std::uint64_t unshown_ = 0;
};

ModelOptions model_options(const Arguments& arguments) {
  ModelOptions options = arguments.model;
  options.threads = arguments.threads.value_or(0);
  // A provider that is named brings its own kind of device.
  if (arguments.device != "auto" || options.provider.empty()) {
    options.device = ort::select_device(arguments.device);
  }
  for (const std::string& text : arguments.provider_options) {
    const std::size_t mark = text.find('=');
    if (mark == std::string::npos) {
      detail::fail<ArgumentError>("--provider-option: expected KEY=VALUE, but got ", quote(text));
    }
    options.provider_options[text.substr(0, mark)] = text.substr(mark + 1);
  }
  return options;
}

ServerOptions server_options(const Arguments& arguments) {
  ServerOptions options = arguments.server;
  for (const std::string& text : arguments.inputs) {
    const std::size_t mark = text.find('=');
    options.inputs.push_back(mark == std::string::npos
                                 ? InputTopic{text}
                                 : InputTopic{text.substr(mark + 1), text.substr(0, mark)});
  }
  if (!arguments.output_device.empty()) {
    options.output_device = ort::select_device(arguments.output_device);
  }
  options.depth = arguments.depth.value_or(options.depth);
  options.on_reject = RejectionLog();
  return options;
}

void summarise(const Server& server, bool json) {
  const ServerStats stats = server.stats();
  report(concat(stats.received, " received, ", stats.published, " published, ", stats.rejected,
                " rejected, ", stats.dropped, " dropped, ",
                detail::format_bytes(stats.bytes_copied), " copied"));
  if (!json) return;
  print_json({{"device", server.model().device().name()},
              {"provider", server.model().provider()},
              {"received", stats.received},
              {"published", stats.published},
              {"rejected", stats.rejected},
              {"dropped", stats.dropped},
              {"bytes_copied", stats.bytes_copied},
              {"runs", stats.model.runs},
              {"replays", stats.model.replays},
              {"captures", stats.model.captures},
              {"nodes_left", stats.model.nodes_left}});
}

/// `--in` takes several topics, so it also swallows a model that is named after it.
void find_model(Arguments& arguments) {
  if (!arguments.path.empty()) return;
  const auto swallowed = std::ranges::find_if(
      arguments.inputs, [](const std::string& text) { return text.ends_with(".onnx"); });
  if (swallowed == arguments.inputs.end()) {
    throw ArgumentError("name a model: tensorbus run MODEL.onnx --in TOPIC --out TOPIC");
  }
  arguments.path = *swallowed;
  arguments.inputs.erase(swallowed);
}

[[noreturn]] void abandon(const Server& server, bool json) {
  try {
    summarise(server, json);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): Ctrl-C also ends our output's reader.
  }
  std::_Exit(EXIT_SUCCESS);
}

void serve(Server& server, const Arguments& arguments) {
  std::promise<void> ended;
  const OnInterrupt interrupt([&, end = ended.get_future().share()] {
    server.close();
    if (end.wait_for(run_patience) == std::future_status::ready) return;
    abandon(server, arguments.json);
  });
  // Destroyed before `interrupt`, which tells it that the loop has ended, however it did.
  const std::promise<void> ending = std::move(ended);

  const Model& model = server.model();
  report(concat("running ", quote(arguments.path), " on ", model.device(), " with the provider ",
                model.provider()));
  if (const auto left = model.nodes_left(); !left.empty()) {
    report(concat("it leaves ", left.size(), " nodes to other providers, first ", left.front()));
  }
  try {
    server.wait_for_subscribers(arguments.wait.value_or(0));
    server.run(arguments.count);
  } catch (const ClosedError&) {  // NOLINT(bugprone-empty-catch): interrupted while waiting.
  }
}

void run(Arguments& arguments) {
  find_model(arguments);
  const ServerOptions options = server_options(arguments);
  Server server(Model(arguments.path, model_options(arguments)), options);
  serve(server, arguments);
  summarise(server, arguments.json);
}

}  // namespace

void add_run(CLI::App& app) {
  const auto arguments = std::make_shared<Arguments>();
  CLI::App& command = *app.add_subcommand("run", "Run a model on each message of a topic");
  command.add_option("model", arguments->path, "An ONNX file (required)")->type_name("FILE");
  command
      .add_option("--in", arguments->inputs,
                  "A topic, and the model's input that it feeds. With several, a run takes one "
                  "message from each: in order if lossless, else the newest to arrive")
      ->type_name("[NAME=]TOPIC")
      ->required();
  command.add_option("--out", arguments->server.output, "The topic of the results")
      ->type_name("TOPIC")
      ->required();
  command
      .add_option("--device", arguments->device, "Where to run; by default a GPU if there is one")
      ->type_name("auto|cpu|cuda:N");
  command.add_option("--precision", arguments->model.precision, "What a float32 model computes in")
      ->type_name("fp32|fp16|bf16");
  command
      .add_option("--provider", arguments->model.provider,
                  "tensorbus, cpu, cuda, tensorrt, another provider's name, or a plugin's path")
      ->type_name("NAME");
  command.add_option("--provider-option", arguments->provider_options, "An option of the provider")
      ->type_name("KEY=VALUE")
      ->allow_extra_args(false);
  add_number(command, "--threads", arguments->threads, 1, "CPU threads; by default one a core");
  command
      .add_option("--out-device", arguments->output_device,
                  "Where the results lie; by default with the model")
      ->type_name("DEVICE");
  add_delivery(command, arguments->server.delivery);
  add_number(command, "--depth", arguments->depth, 1, "How many messages may queue; by default 4");
  add_number(command, "--count", arguments->count, 0, "Exit after N results");
  add_wait(command, arguments->wait);
  command.add_flag("--json", arguments->json, "Print a summary as JSON at exit");
  command.callback([arguments] { run(*arguments); });
}

}  // namespace tensorbus::cli
