#include <memory>

#include "cli/bridge_module.hpp"
#include "cli/commands.hpp"
#include "cli/interrupt.hpp"
#include "cli/options.hpp"
#include "cli/output.hpp"
#include "tensor/text.hpp"
#include "tensorbus/error.hpp"

namespace tensorbus::cli {
namespace {

struct Arguments {
  bridge::Options options{.report = report};
  std::optional<std::uint64_t> depth;
};

void print_counts(const bridge::Bridge& bridge) {
  std::vector<std::vector<std::string>> rows{{"ROUTE", "CARRIED", "SIZE", "DROPPED", "SKIPPED"}};
  for (const bridge::Counts& counts : bridge.counts()) {
    rows.push_back({printable(counts.route), std::to_string(counts.carried),
                    detail::format_bytes(counts.bytes), std::to_string(counts.dropped),
                    std::to_string(counts.skipped)});
  }
  print_table(rows);
}

void run_bridge(Arguments& arguments) {
  arguments.options.depth = arguments.depth.value_or(arguments.options.depth);
  if (arguments.options.depth > limits::depth) {
    detail::fail<ArgumentError>("--depth may be at most ", limits::depth);
  }
  const std::unique_ptr<bridge::Bridge> bridge = load_bridge().open(arguments.options);
  const OnInterrupt interrupt([&bridge] { bridge->stop(); });
  try {
    bridge->run();
  } catch (const Error&) {
    print_counts(*bridge);
    throw;
  }
  print_counts(*bridge);
}

// CLI11's own lists would split "[a,b]", and take "{}" for none.
void add_repeated(CLI::App& command, const std::string& name, std::vector<std::string>& values,
                  const std::string& form, const std::string& help) {
  const auto add = [&values](const std::string& value) { values.push_back(value); };
  command.add_option_function<std::string>(name, add, help)->trigger_on_parse()->type_name(form);
}

}  // namespace

void add_bridge(CLI::App& app) {
  const auto arguments = std::make_shared<Arguments>();
  bridge::Options& options = arguments->options;
  CLI::App& command =
      *app.add_subcommand("bridge", "Carry topics to and from ROS 2, or another machine's bridge");
  add_repeated(command, "--to-ros", options.to_ros, "TOPIC[:=NAME][@TYPE]",
               "Offer a topic of the bus; repeat it for more");
  add_repeated(command, "--from-ros", options.from_ros, "NAME[:=TOPIC][@TYPE]",
               "Bring a topic onto the bus; repeat it for more");
  add_repeated(command, "--peer", options.network.peers, "HOST", "Look for nodes on that machine");
  add_repeated(command, "--interface", options.network.interfaces, "NAME",
               "Use that network interface, and no other");
  command.add_flag("--multicast", options.network.multicast,
                   "Look for nodes on the whole subnet, as ROS 2 does");
  command.add_option("--node", options.node, "The name in ROS 2; by default tensorbus_bridge")
      ->type_name("NAME");
  add_number(command, "--depth", arguments->depth, 1,
             "How many messages of a topic may wait; by default 10");
  command.add_flag("--bgr", options.bgr, "Colour images that are not named as an encoding are BGR");
  command.callback([arguments] { run_bridge(*arguments); });
}

}  // namespace tensorbus::cli
