#pragma once

#include <CLI/CLI.hpp>

// Each function adds one command. A command fails by throwing: `ArgumentError` for a wrong call.

namespace tensorbus::cli {

void add_run(CLI::App& app);
void add_pub(CLI::App& app);
void add_echo(CLI::App& app);
void add_record(CLI::App& app);
void add_play(CLI::App& app);
void add_list(CLI::App& app);
void add_top(CLI::App& app);
void add_bridge(CLI::App& app);
void add_inspect(CLI::App& app);
void add_doctor(CLI::App& app);

}  // namespace tensorbus::cli
