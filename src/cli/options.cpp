#include "cli/options.hpp"

#include "serve/settings.hpp"
#include "tensor/text.hpp"
#include "tensorbus/error.hpp"

namespace tensorbus::cli {

using detail::concat;
using detail::quote;

CLI::Option* add_value(CLI::App& command, const std::string& name,
                       std::function<void(const std::string&)> read, const std::string& help) {
  const auto parse = [name, read = std::move(read)](const std::string& text) {
    try {
      read(text);
    } catch (const ArgumentError& error) {
      throw CLI::ValidationError(name, error.what());
    }
  };
  return command.add_option_function<std::string>(name, parse, help);
}

// CLI11's own conversion would read 010 as eight.
CLI::Option* add_number(CLI::App& command, const std::string& name,
                        std::optional<std::uint64_t>& number, std::uint64_t least,
                        const std::string& help) {
  const auto read = [&number, least](const std::string& text) {
    number = detail::parse_count(text, least);
  };
  return add_value(command, name, read, help)->type_name("N");
}

void refuse_file_as_topic(const std::filesystem::path& topic, std::string_view advice) {
  std::error_code ignored;
  if (!topic.has_extension() || !std::filesystem::is_regular_file(topic, ignored)) return;
  detail::fail<ArgumentError>(quote(topic.native()), " is a file. ", advice);
}

void add_delivery(CLI::App& command, Delivery& delivery) {
  const auto parse = [&delivery](const std::string& text) {
    if (text != "latest" && text != "lossless") {
      throw CLI::ValidationError("--delivery",
                                 concat("expected latest or lossless, but got ", quote(text)));
    }
    delivery = text == "latest" ? Delivery::latest : Delivery::lossless;
  };
  command
      .add_option_function<std::string>(
          "--delivery", parse,
          "When the queue is full: drop its oldest message (the default), or make the publisher "
          "wait")
      ->type_name("latest|lossless");
}

void add_wait(CLI::App& command, std::optional<std::uint64_t>& subscribers) {
  add_number(command, "--wait", subscribers, 0, "Wait for N subscribers first");
}

}  // namespace tensorbus::cli
