#include "cli/run_stage.hpp"

#include <algorithm>

#include "cli/options.hpp"
#include "cli/output.hpp"
#include "tensor/text.hpp"
#include "tensorbus/error.hpp"
#include "tensorbus/ort/backends.hpp"
#include "vision/preprocess.hpp"

namespace tensorbus::cli {
namespace {

using detail::Choice;
using detail::fail;
using detail::quote;
using detail::Setting;
using detail::Spelling;

constexpr Setting own_settings[] = {
    {.name = "in",
     .value = "[NAME=]TOPIC",
     .group = "Topics",
     .help = "A topic, and the model's input that it feeds. With several, a run takes one message "
             "from each",
     .is_list = true},
    {.name = "out",
     .value = "TOPIC",
     .group = "Topics",
     .help = "The topic of the results",
     .is_list = true},
    {"out-device", "DEVICE", "Topics", "Where the results lie; by default with the model"},
    {"device", "auto|cpu|cuda:N", "Model", "Where to run; by default a GPU if there is one"},
    {"precision", "fp32|fp16|bf16", "Model", "What a float32 model computes in"},
    {"provider", "NAME", "Model",
     "tensorbus, cpu, cuda, tensorrt, another provider's name, or a plugin's path"},
    {.name = "provider-option",
     .value = "KEY=VALUE",
     .group = "Model",
     .help = "An option of the provider",
     .is_list = true},
    {"threads", "N", "Model", "CPU threads; by default one a core"},
    {.name = "state",
     .value = "OUTPUT=INPUT",
     .group = "Model",
     .help = "Feed an output to an input of the next run",
     .is_list = true},
};

/// Where "NAME=REST" parts. Either side may hold more of these signs, so the longest name of a port
/// wins; if there is none, the first sign does.
std::size_t find_sign(std::string_view text, std::span<const Port> ports) {
  std::size_t sign = text.find('=');
  for (const Port& port : ports) {
    const std::size_t end = port.name.size();
    if (end > sign && text.starts_with(port.name) && text.substr(end).starts_with('=')) sign = end;
  }
  return sign;
}

}  // namespace

std::span<const Setting> stage_settings() {
  static const std::vector<Setting> all = [] {
    std::vector<Setting> settings(std::begin(own_settings), std::end(own_settings));
    std::ranges::copy(detail::server_settings(), std::back_inserter(settings));
    return settings;
  }();
  return all;
}

template <class Action>
auto StagePlan::in_place(Action action) const {
  try {
    return action();
  } catch (const ArgumentError& error) {
    fail<ArgumentError>(stage_.place, error.what());
  } catch (const Error& error) {
    fail<Error>(stage_.place, error.what());
  }
}

StagePlan::StagePlan(Stage stage) : stage_(std::move(stage)) {
  for (const Choice& choice : stage_.choices) {
    const std::string where =
        choice.place + spell(choice.name, choice.place.empty() ? Spelling::flag : Spelling::key);
    try {
      read(choice);
    } catch (const ArgumentError& error) {
      fail<ArgumentError>(where, ": ", error.what());
    } catch (const Error& error) {
      fail<Error>(where, ": ", error.what());
    }
  }
  apply_choices(server_, stage_.choices, Spelling::flag);
  if (server_.resize && !server_.preprocess) server_.preprocess.emplace();
  if (server_.preprocess) {
    server_.preprocess->threads = std::min(static_cast<int>(model_.threads), vision::most_threads);
  }

  const std::string in = spell("in", spelling()), out = spell("out", spelling());
  if (inputs_.empty() || outputs_.empty()) {
    fail<ArgumentError>(stage_.place, inputs_.empty() ? in : out, " is required");
  }
  if (outputs_.size() > 1 && !server_.batch_wait) {
    fail<ArgumentError>(stage_.place, "more than one ", out, " needs ",
                        spell("batch-wait", spelling()));
  }
  if (outputs_.size() > 1 && outputs_.size() != inputs_.size()) {
    fail<ArgumentError>(stage_.place, "expected one ", out, " for each ", in, ", but got ",
                        outputs_.size(), " for ", inputs_.size());
  }
}

Spelling StagePlan::spelling() const {
  return stage_.place.empty() ? Spelling::flag : Spelling::key;
}

void StagePlan::read(const Choice& choice) {
  const auto& [name, value, place] = choice;
  const std::size_t sign = value.find('=');
  if (name == "in") {
    refuse_file_as_topic(value, "Name a topic, and send the file to it with `tensorbus pub`");
    inputs_.push_back(value);
  } else if (name == "out") {
    outputs_.push_back(value);
  } else if (name == "out-device") {
    if (value != "auto") server_.out_device = ort::select_device(value);
  } else if (name == "device") {
    if (value != "auto") model_.device = ort::select_device(value);
  } else if (name == "precision") {
    if (value != "fp32" && value != "fp16" && value != "bf16") {
      fail<ArgumentError>("expected fp32, fp16 or bf16, but got ", quote(value));
    }
    model_.precision = value;
  } else if (name == "provider") {
    model_.provider = value;
  } else if (name == "provider-option") {
    if (sign == std::string::npos)
      fail<ArgumentError>("expected KEY=VALUE, but got ", quote(value));
    model_.provider_options[value.substr(0, sign)] = value.substr(sign + 1);
  } else if (name == "threads") {
    model_.threads = detail::parse_count(value, 1, 4096);
  } else if (name == "state") {
    if (sign == std::string::npos) {
      fail<ArgumentError>("expected OUTPUT=INPUT, but got ", quote(value));
    }
    state_.push_back(value);
  }
}

Model StagePlan::load() const {
  return in_place([&] {
    ModelOptions options = model_;
    // A provider that is named brings its own kind of device.
    if (!options.device && options.provider.empty()) options.device = ort::select_device("auto");
    return Model(stage_.model, options);
  });
}

RunningStage StagePlan::start(Model model, const std::string& name) const {
  ServerOptions options = server_;
  options.output = outputs_.front();
  options.on_reject = RejectionLog(name);
  std::vector<std::string> topics;
  for (const std::string& text : inputs_) {
    const std::size_t sign = find_sign(text, model.inputs());
    const std::string output = outputs_.size() > 1 ? outputs_[options.inputs.size()] : "";
    options.inputs.push_back(sign == std::string::npos
                                 ? InputTopic{text, "", output}
                                 : InputTopic{text.substr(sign + 1), text.substr(0, sign), output});
    topics.push_back(options.inputs.back().topic);
  }
  for (const std::string& text : state_) {
    const std::size_t sign = find_sign(text, model.outputs());
    options.state.push_back({text.substr(0, sign), text.substr(sign + 1)});
  }
  const bool is_unscaled = options.preprocess &&
                           std::ranges::count(stage_.choices, "normalize", &Choice::name) == 0 &&
                           std::ranges::count(model.inputs(), dtypes::uint8, &Port::dtype) == 0;
  Server server = in_place([&] { return Server(std::move(model), options); });
  if (is_unscaled) {
    report(detail::concat(stage_.place, "pixels stay from 0 to 255, though most models want ",
                          spell("normalize", spelling()), " imagenet or unit"));
  }
  return {stage_.model, name, std::move(topics), std::move(server)};
}

}  // namespace tensorbus::cli
