#pragma once

#include <vector>

#include "tensorbus/stream.hpp"

namespace tensorbus::detail {

/// Keeps `owners` alive until the work queued on `stream` so far has finished. It is for other
/// libraries' memory, whose allocators know nothing of that stream. Nothing is held for a capture.
void hold_until_finished(std::vector<Ref<Storage>> owners, const Stream& stream);

}  // namespace tensorbus::detail
