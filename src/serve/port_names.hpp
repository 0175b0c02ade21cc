#pragma once

#include <span>
#include <string>
#include <string_view>

#include "tensorbus/model.hpp"

// What can be asked of ports without ONNX Runtime's headers.

namespace tensorbus::detail {

bool fits(const Port& port, const Dims& shape);

/// "'image', 'mask'", without the optional ones.
std::string names_of(std::span<const Port> ports);

/// Its index. Throws `ArgumentError`, which lists the names; `noun` is "input" or "output".
std::size_t port_named(std::span<const Port> ports, std::string_view name, const char* noun);

/// Throws the `ArgumentError` for a tensor that `port` does not take.
[[noreturn]] void refuse(const Port& port, const char* noun, const TensorView& tensor);

}  // namespace tensorbus::detail
