#pragma once

#include <CLI/CLI.hpp>
#include <cstdint>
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

/// --delivery
void add_delivery(CLI::App& command, Delivery& delivery);

/// --wait
void add_wait(CLI::App& command, std::optional<std::uint64_t>& subscribers);

}  // namespace tensorbus::cli
