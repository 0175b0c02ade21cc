#pragma once

#include <span>
#include <string>
#include <vector>

#include "cli/run_summary.hpp"
#include "serve/settings.hpp"
#include "tensorbus/server.hpp"

namespace tensorbus::cli {

/// One model between topics, as the command line or a pipeline file describes it.
struct Stage {
  std::string model;
  std::vector<detail::Choice> choices;
  /// For a stage of a file: "robot.toml:3: ".
  std::string place;
};

/// The settings of a stage beyond `server_settings`, which have no `apply`; and then those.
std::span<const detail::Setting> stage_settings();

/// A stage whose values have been read, which takes no time; loading its model may take long.
class StagePlan {
 public:
  /// Throws `ArgumentError`, which names the place and the setting.
  explicit StagePlan(Stage stage);

  Model load() const;
  /// `name` tells it from the other stages of a pipeline in what it reports.
  RunningStage start(Model model, const std::string& name) const;

  /// Its first output topic, which tells it from the other stages.
  const std::string& name() const { return outputs_.front(); }

 private:
  detail::Spelling spelling() const;
  void read(const detail::Choice& choice);
  /// Calls `action`, and puts the stage's place before its errors.
  template <class Action>
  auto in_place(Action action) const;

  Stage stage_;
  std::vector<std::string> inputs_, outputs_, state_;
  ModelOptions model_;
  ServerOptions server_;
};

}  // namespace tensorbus::cli
