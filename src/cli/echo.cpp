#include <memory>

#include "cli/commands.hpp"
#include "cli/interrupt.hpp"
#include "cli/json.hpp"
#include "cli/options.hpp"
#include "cli/reminder.hpp"
#include "cli/saver.hpp"
#include "cli/values.hpp"
#include "tensor/text.hpp"
#include "tensorbus/error.hpp"
#include "tensorbus/subscriber.hpp"

namespace tensorbus::cli {
namespace {

using detail::concat;

constexpr std::int64_t previewed_values = 8;
constexpr std::int64_t max_json_values = 4096;
// Rides out a burst of messages while the terminal or the disk catches up.
constexpr std::size_t queue_depth = 256;

struct Arguments {
  std::string topic;
  std::string folder;
  std::optional<std::uint64_t> count;
  Delivery delivery = Delivery::latest;
  bool json = false;
};

std::string as_text(const Message& message) {
  std::string text = concat("sequence ", message.sequence(), "  stamp_ns ", message.stamp_ns());
  if (!message.frame_id().empty()) text += "  frame_id " + printable(message.frame_id());
  for (std::size_t index = 0; index < message.size(); ++index) {
    const Tensor tensor = message.at(index);
    text += concat("\n  ", printable(message.names()[index]), ": ", tensor.dtype(), ' ',
                   tensor.shape());
    if (const auto values = preview_values(tensor, previewed_values)) text += " = " + *values;
  }
  return text;
}

// Written as text, since a JSON library would widen each float32 to a double of 17 digits.
std::string as_json(const std::string& topic, const Message& message) {
  std::string text =
      concat(R"({"topic":)", dump(topic), R"(,"sequence":)", message.sequence(), R"(,"stamp_ns":)",
             message.stamp_ns(), R"(,"frame_id":)", dump(message.frame_id()), R"(,"tensors":{)");
  for (std::size_t index = 0; index < message.size(); ++index) {
    const Tensor tensor = message.at(index);
    text += concat(index > 0 ? "," : "", dump(message.names()[index]), R"(:{"dtype":")",
                   tensor.dtype(), R"(","shape":)", tensor.shape());
    if (const auto values = json_values(tensor, max_json_values)) text += R"(,"values":)" + *values;
    text += '}';
  }
  return text + "}}";
}

/// Nothing for a message that cannot be read, which is reported.
std::optional<Message> receive(Subscriber& subscriber) {
  try {
    return subscriber.receive();
  } catch (const ClosedError&) {
    throw;
  } catch (const Error& error) {
    report(error.what());
    return {};
  }
}

void echo(const Arguments& arguments) {
  std::optional<Saver> saver;
  if (!arguments.folder.empty()) saver.emplace(arguments.folder);
  Subscriber subscriber(
      arguments.topic,
      {.depth = queue_depth, .delivery = arguments.delivery, .device = Device::cpu()});
  const OnInterrupt interrupt([&subscriber] { subscriber.close(); });
  const Reminder reminder([&] {
    return subscriber.stats().received > 0 ? "" : note_of_absent_publisher({&arguments.topic, 1});
  });

  std::uint64_t dropped = 0;
  for (std::uint64_t shown = 0; shown != arguments.count;) {
    const std::optional<Message> message = receive(subscriber);
    if (!message) continue;
    if (const std::uint64_t total = subscriber.dropped(); total > dropped) {
      report(concat("missed ", total - std::exchange(dropped, total),
                    " messages; with --delivery lossless the publisher waits instead"));
    }
    if (saver) saver->save(*message);
    print(arguments.json ? as_json(subscriber.topic(), *message) : as_text(*message));
    ++shown;
  }
}

}  // namespace

void add_echo(CLI::App& app) {
  const auto arguments = std::make_shared<Arguments>();
  CLI::App& command = *app.add_subcommand("echo", "Print the messages of a topic");
  command.add_option("topic", arguments->topic)->type_name("TOPIC")->required();
  add_number(command, "--count", arguments->count, 0, "Exit after N messages");
  command.add_flag("--json", arguments->json, "Print a line of JSON for each message");
  command.add_option("--save", arguments->folder, "Also write each tensor there, as a .npy file")
      ->type_name("DIR")
      ->check([](const std::string& text) { return text.empty() ? "name a folder" : ""; });
  add_delivery(command, arguments->delivery);
  command.callback([arguments] { echo(*arguments); });
}

}  // namespace tensorbus::cli
