#pragma once

#include <optional>

#include "ort/api.hpp"
#include "runtime/device.hpp"

namespace tensorbus::provider {

/// Over the application's stream, or else a new one. ONNX Runtime owns the result.
OrtSyncStreamImpl* create_sync_stream(const Api& api, Device& device,
                                      std::optional<Stream> borrowed);

}  // namespace tensorbus::provider
