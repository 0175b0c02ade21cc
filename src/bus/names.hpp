#pragma once

#include <string>
#include <string_view>

namespace tensorbus::detail {

/// Well-formed UTF-8 with no NUL, which every language can hold as a string.
bool is_text(std::string_view text);

/// Throws `ArgumentError` unless `name` is text within the limit. `what` says whose name it is.
void check_name(std::string_view name, const char* what);

/// A topic without its leading slash, since ROS users write one and mean the same topic.
/// Throws `ArgumentError` if it is no valid topic.
std::string canonical_topic(std::string_view topic);

/// A topic or domain as part of one file's name, and back. Nothing in it can act as a path.
std::string to_file_name(std::string_view name);
std::string from_file_name(std::string_view name);

}  // namespace tensorbus::detail
