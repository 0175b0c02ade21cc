// What the execution provider would make of a model. For the command line; not public.
#pragma once

#include <cstddef>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "tensorbus/model.hpp"

namespace tensorbus::detail {

struct InspectionOptions {
  std::string precision = "fp32";
  /// By input. An open extent that is not given here takes the value that another input gives its
  /// name, or else 1.
  std::map<std::string, Dims> shapes;
  /// The GPU on which to time each step.
  std::optional<Device> profile;
};

struct Inspection {
  struct Step {
    std::string description;
    std::vector<std::size_t> after;
    // Only with a profile.
    std::string kernel;
    std::optional<double> microseconds;
  };
  /// A model has one plan for each part between nodes that are left out.
  struct Plan {
    std::size_t arena_bytes = 0;
    std::vector<Step> steps;
  };
  struct Unsupported {
    std::string type, name, reason;
  };

  std::vector<Port> inputs, outputs;
  std::vector<Unsupported> unsupported;
  /// Those of the inputs that are not optional, as they were planned for.
  std::map<std::string, Dims> shapes;
  bool has_guessed_shapes = false;
  std::vector<Plan> plans;
  /// Why the plans are incomplete: the model does not run on zeros of those shapes.
  std::string problem;
};

/// Needs no GPU without a profile. No `Model` may have been opened in this process.
TENSORBUS_API Inspection inspect(const std::filesystem::path& model,
                                 const InspectionOptions& options);

}  // namespace tensorbus::detail
