#pragma once

#include <CLI/CLI.hpp>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>

#include "tensorbus/device.hpp"
#include "tensorbus/subscriber.hpp"

// Options that several commands share.

namespace tensorbus::cli {

/// A whole number in decimal digits, not less than `least`.
CLI::Option* add_number(CLI::App& command, const std::string& name,
                        std::optional<std::uint64_t>& number, std::uint64_t least,
                        const std::string& help);

/// An option whose text `read` takes. Its `ArgumentError` gets the option's name.
CLI::Option* add_value(CLI::App& command, const std::string& name,
                       std::function<void(const std::string&)> read, const std::string& help);

/// Throws for the name of a file that is there, which would pass for a topic.
void refuse_file_as_topic(const std::filesystem::path& topic, std::string_view advice);

/// --delivery
void add_delivery(CLI::App& command, Delivery& delivery);

/// --wait
void add_wait(CLI::App& command, std::optional<std::uint64_t>& subscribers);

}  // namespace tensorbus::cli
