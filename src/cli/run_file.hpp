#pragma once

#include <string>
#include <vector>

#include "cli/run_stage.hpp"

namespace tensorbus::cli {

/// Whether a path names a pipeline file, and not a model.
bool is_pipeline_file(const std::string& path);

/// The stages of a TOML file, with its top-level keys as their defaults. Throws `ArgumentError`,
/// which names the file, the line and the key, and `Error` if the file cannot be read.
std::vector<Stage> read_pipeline_file(const std::string& path);

}  // namespace tensorbus::cli
