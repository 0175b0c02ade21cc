#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "tensorbus/view.hpp"

namespace tensorbus::cli {

/// The first `limit` elements of a contiguous host tensor: "[1, 2.5, ...]". Nothing for a dtype
/// that has no plain reading, such as the 8-bit floats.
std::optional<std::string> preview_values(const TensorView& tensor, std::int64_t limit);

/// All its elements as JSON, nested by axis. NaN and the infinities are strings, and a complex
/// number is a pair. Nothing for such a dtype, or for more than `limit` elements or lists.
std::optional<std::string> json_values(const TensorView& tensor, std::int64_t limit);

}  // namespace tensorbus::cli
