#include <algorithm>
#include <array>
#include <chrono>
#include <cstdlib>
#include <future>
#include <memory>

#include "cli/commands.hpp"
#include "cli/interrupt.hpp"
#include "cli/options.hpp"
#include "cli/reminder.hpp"
#include "cli/run_file.hpp"
#include "cli/run_summary.hpp"
#include "tensor/text.hpp"
#include "tensorbus/error.hpp"

namespace tensorbus::cli {
namespace {

using detail::Choice;

// A run cannot be interrupted, and once the topics are closed its result has nowhere to go.
constexpr std::chrono::seconds run_patience{1};

// The flags that mean the same for any model, and so may be given for all stages of a file.
constexpr std::array general_flags{"device",          "precision",    "provider",
                                   "provider-option", "threads",      "delivery",
                                   "depth",           "memory-limit", "spin"};

struct Arguments {
  std::string path;
  std::vector<Choice> choices;
  std::optional<std::uint64_t> count, wait;
  bool json = false;
};

/// `--in` takes several topics, so it also swallows a model that is named after it.
void find_model(Arguments& arguments) {
  if (!arguments.path.empty()) return;
  const auto swallowed = std::ranges::find_if(arguments.choices, [](const Choice& choice) {
    return choice.name == "in" && choice.value.ends_with(".onnx");
  });
  if (swallowed == arguments.choices.end()) {
    throw ArgumentError("name a model: tensorbus run MODEL.onnx --in TOPIC --out TOPIC");
  }
  arguments.path = swallowed->value;
  arguments.choices.erase(swallowed);
}

std::vector<StagePlan> plan_stages(const Arguments& arguments) {
  if (arguments.path.ends_with(".yaml") || arguments.path.ends_with(".yml")) {
    throw ArgumentError("a pipeline file is TOML, and its name ends in .toml");
  }
  if (!is_pipeline_file(arguments.path)) return {StagePlan({arguments.path, arguments.choices})};
  for (const Choice& flag : arguments.choices) {
    if (std::ranges::count(general_flags, flag.name) > 0) continue;
    detail::fail<ArgumentError>("--", flag.name,
                                " is for one model: give it as a key of a stage in ",
                                detail::quote(arguments.path));
  }
  std::vector<StagePlan> plans;
  for (Stage& stage : read_pipeline_file(arguments.path)) {
    std::erase_if(stage.choices, [&](const Choice& key) {
      return std::ranges::count(arguments.choices, key.name, &Choice::name) > 0;
    });
    std::ranges::copy(arguments.choices, std::back_inserter(stage.choices));
    plans.emplace_back(std::move(stage));
  }
  return plans;
}

// All models are loaded first, and the last stage starts first, so that whoever sees the first
// stage's subscriber can count on all the rest.
std::vector<RunningStage> start(const std::vector<StagePlan>& plans, bool are_named) {
  std::vector<Model> models;
  models.reserve(plans.size());
  for (const StagePlan& plan : plans) models.push_back(plan.load());
  std::vector<RunningStage> stages;
  for (std::size_t index = plans.size(); index-- > 0;) {
    const StagePlan& plan = plans[index];
    stages.push_back(plan.start(std::move(models[index]), are_named ? plan.name() : ""));
  }
  std::ranges::reverse(stages);
  return stages;
}

void close_all(std::span<RunningStage> stages) {
  for (RunningStage& stage : stages) stage.server.close();
}

/// Each stage has a thread and a stream. The first to end, however it does, ends the others.
void run_together(std::span<RunningStage> stages, std::optional<std::uint64_t> count) {
  const auto run_one = [stages](Server& server, std::optional<std::uint64_t> results) {
    try {
      server.run(results);
    } catch (...) {
      close_all(stages);
      throw;
    }
    close_all(stages);
  };
  std::vector<std::future<void>> others;
  try {
    for (RunningStage& stage : stages.first(stages.size() - 1)) {
      others.push_back(
          std::async(std::launch::async, run_one, std::ref(stage.server), std::nullopt));
    }
  } catch (...) {
    close_all(stages);
    throw;
  }
  run_one(stages.back().server, count);
  for (std::future<void>& other : others) other.get();
}

[[noreturn]] void abandon(std::span<const RunningStage> stages, bool json) {
  try {
    summarise(stages, json);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): Ctrl-C also ends our output's reader.
  }
  std::_Exit(EXIT_SUCCESS);
}

void serve(std::span<RunningStage> stages, const Arguments& arguments) {
  std::promise<void> ended;
  const OnInterrupt interrupt([&, end = ended.get_future().share()] {
    close_all(stages);
    if (end.wait_for(run_patience) == std::future_status::ready) return;
    abandon(stages, arguments.json);
  });
  // Destroyed before `interrupt`, which tells it that the loop has ended, however it did.
  const std::promise<void> ending = std::move(ended);

  std::ranges::for_each(stages, announce);
  try {
    if (arguments.wait) {
      const Reminder reminder = remind_of_wait(*arguments.wait);
      stages.back().server.wait_for_subscribers(*arguments.wait);
    }
    const Reminder of_silence([stages] { return note_of_silence(stages); });
    const Reminder of_drops([stages] { return note_of_drops(stages); });
    run_together(stages, arguments.count);
  } catch (const ClosedError&) {  // NOLINT(bugprone-empty-catch): interrupted while waiting.
  }
}

void run(Arguments& arguments) {
  find_model(arguments);
  std::vector<RunningStage> stages =
      start(plan_stages(arguments), is_pipeline_file(arguments.path));
  serve(stages, arguments);
  summarise(stages, arguments.json);
}

CLI::Option* add_setting(CLI::App& command, const detail::Setting& setting,
                         std::vector<Choice>& choices) {
  const std::string name(setting.name), flag = "--" + name, help(setting.help);
  const auto add = [&choices, name](const std::string& value) { choices.push_back({name, value}); };
  if (setting.value.empty()) return command.add_flag_callback(flag, [add] { add(""); }, help);
  const auto add_all = [add](const CLI::results_t& values) {
    std::ranges::for_each(values, add);
    return true;
  };
  CLI::Option* option = command.add_option(flag, add_all, help);
  if (setting.is_list) option->expected(1, -1)->allow_extra_args(name == "in");
  return option->type_name(std::string(setting.value));
}

}  // namespace

void add_run(CLI::App& app) {
  const auto arguments = std::make_shared<Arguments>();
  CLI::App& command = *app.add_subcommand("run", "Run a model on each message of a topic");
  command
      .add_option("model", arguments->path,
                  "An ONNX file, or a TOML file that describes several (required)")
      ->type_name("FILE");
  for (const detail::Setting& setting : stage_settings()) {
    add_setting(command, setting, arguments->choices)->group(std::string(setting.group));
  }
  add_number(command, "--count", arguments->count, 0, "Exit after N results");
  add_wait(command, arguments->wait);
  command.add_flag("--json", arguments->json, "Print a summary as JSON at exit");
  command.callback([arguments] { run(*arguments); });
}

}  // namespace tensorbus::cli
