#include <exception>
#include <iostream>

#include "cli/commands.hpp"
#include "cli/interrupt.hpp"
#include "cli/output.hpp"
#include "tensorbus/error.hpp"
#include "tensorbus/memory.hpp"

namespace {

enum ExitStatus { success = 0, failure = 1, wrong_call = 2 };

}  // namespace

int main(int argc, char** argv) {
  using namespace tensorbus;
  CLI::App app("Passes tensors between processes, and runs ONNX models on them.", "tensorbus");
  try {
    cli::watch_signals();
    app.set_version_flag("--version", version());
    app.failure_message([](const CLI::App*, const CLI::Error& error) {
      return "tensorbus: " + cli::printable(error.what()) +
             "\nRun with --help for more information.\n";
    });
    app.require_subcommand(0, 1);
    cli::add_run(app);
    cli::add_pub(app);
    cli::add_echo(app);
    cli::add_record(app);
    cli::add_play(app);
    cli::add_list(app);
    cli::add_top(app);
    cli::add_bridge(app);
    cli::add_inspect(app);
    cli::add_doctor(app);
    app.parse(argc, argv);
    if (!app.get_subcommands().empty()) return success;
    std::cerr << app.help();
    return wrong_call;
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? success : wrong_call;
  } catch (const ClosedError&) {
    return success;  // Ctrl-C closed a handle, or the reader of our output has gone.
  } catch (const ArgumentError& error) {
    cli::report(error.what());
    return wrong_call;
  } catch (const std::exception& error) {
    cli::report(error.what());
    return failure;
  }
}
