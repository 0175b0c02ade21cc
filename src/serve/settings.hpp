#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "tensorbus/server.hpp"

// A server's options as text. The command line, pipeline files and Python all go through this one
// table, so they take the same values and give the same errors.

namespace tensorbus::detail {

struct Setting {
  std::string_view name;   // "top-k"
  std::string_view value;  // "K"; empty for a switch.
  std::string_view group;
  std::string_view help;
  /// Throws `ArgumentError`, which says what was expected.
  void (*apply)(ServerOptions&, std::string_view);
  /// Another setting, without which this one means nothing, and one that it contradicts.
  std::string_view needs, excludes;
  bool is_list = false;
};

TENSORBUS_API std::span<const Setting> server_settings();

/// One value of a setting, as a user gave it.
struct Choice {
  std::string name;
  std::string value;
  std::string place;  // "robot.toml:7: ", or empty.
};

enum class Spelling : std::uint8_t { flag, key };  // "--top-k", "top_k"

TENSORBUS_API std::string spell(std::string_view name, Spelling spelling);

/// Applies the choices that are a server's. Errors start with the place and the name, which is
/// spelled as `given` unless the choice is from a file.
TENSORBUS_API void apply_choices(ServerOptions& options, std::span<const Choice> choices,
                                 Spelling given);

/// A whole number in decimal digits. Throws `ArgumentError` for any other text.
TENSORBUS_API std::uint64_t parse_count(std::string_view text, std::uint64_t least,
                                        std::uint64_t most = UINT64_MAX);

}  // namespace tensorbus::detail
