#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "serve/ports.hpp"
#include "serve/provider.hpp"

namespace tensorbus::detail {

/// Throws `Error` with the cause alone.
Owned<OrtSession> load_session(const std::filesystem::path& path, const OrtSessionOptions* options);

/// A loaded model. Nothing in it changes, so threads share it.
struct Session {
  Session(const std::filesystem::path& path, const ModelOptions& options);

  const Provider provider;
  const Owned<OrtSession> handle;
  const std::vector<std::string> nodes_left;
  const Ports inputs;
  const Ports outputs;
  /// Whether the provider runs all of the model, in the order of a stream.
  const bool is_asynchronous;
  /// For each output, the input that it merely repeats. ONNX Runtime never writes such an output.
  const std::vector<std::optional<std::size_t>> repeated_input;
};

}  // namespace tensorbus::detail
