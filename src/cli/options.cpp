#include "cli/options.hpp"

#include <charconv>

#include "tensor/text.hpp"

namespace tensorbus::cli {

using detail::concat;
using detail::quote;

// CLI11's own conversion would read 010 as eight.
CLI::Option* add_number(CLI::App& command, const std::string& name,
                        std::optional<std::uint64_t>& number, std::uint64_t least,
                        const std::string& help) {
  const auto parse = [name, &number, least](const std::string& text) {
    const char* end = text.data() + text.size();
    const auto parsed = std::from_chars(text.data(), end, number.emplace());
    if (parsed.ec != std::errc{} || parsed.ptr != end || *number < least) {
      throw CLI::ValidationError(
          name, concat("expected a whole number from ", least, " up, but got ", quote(text)));
    }
  };
  return command.add_option_function<std::string>(name, parse, help)->type_name("N");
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
