#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace tensorbus::cli {

/// Writes a line to standard output, at once. Throws `ClosedError` if its reader has gone.
void print(std::string_view line);

/// Prints rows with their columns aligned.
void print_table(const std::vector<std::vector<std::string>>& rows);

/// Writes a line to standard error, after the program's name.
void report(std::string_view line);

/// Someone else's text, with the control characters that a terminal would obey escaped, and the
/// bytes that are not UTF-8.
std::string printable(std::string_view text);

}  // namespace tensorbus::cli
