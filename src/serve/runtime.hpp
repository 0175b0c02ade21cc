#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "tensorbus/ort/values.hpp"

namespace tensorbus::detail {

using ort::detail::Owned;

/// ONNX Runtime, loaded on first use and kept for the life of the process. It is called through its
/// C API alone, since the C++ API keeps a global pointer that belongs to the application.
struct Runtime {
  /// Throws `Error`, saying what to install.
  static const Runtime& get();

  void check(OrtStatus* status, std::string_view action) const {
    if (status) ort::detail::check(api, status, action);
  }
  std::vector<std::string> built_in_providers() const;

  const OrtApi& api;
  OrtEnv* env;
  OrtAllocator* allocator;
  std::string library;
  std::string version;
};

/// ONNX Runtime's message without the source files and C++ signatures in it.
std::string plain_message(OrtStatus* status);

/// Null unless ONNX Runtime has loaded that plugin of ours, and it has the symbol.
void* plugin_symbol(const std::string& plugin, const char* name);

}  // namespace tensorbus::detail
