#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "tensorbus/publisher.hpp"
#include "tensorbus/vision.hpp"

namespace tensorbus::detail {

/// What passes through a server and becomes one message. A batch is a run of several.
struct Job {
  struct Input {
    std::size_t port = 0;
    Tensor tensor;
    /// What the tensor's name in its message says.
    std::optional<vision::PixelFormat> format;
    /// Its shape in the model, in a batch of one. `Feeder::admit` sets it.
    Dims shape;
  };

  std::vector<Input> inputs;
  std::vector<NamedTensor> results;
  /// Which publisher it leaves by: its camera's, or the only one.
  std::size_t route = 0;
  std::int64_t stamp_ns = 0;
  std::string frame_id;

  /// Lets go of the messages, and keeps the lists' room.
  void clear() {
    inputs.clear();
    results.clear();
  }
};

/// Calls an action when its scope ends, however that is.
template <class Action>
class AtEnd {
 public:
  explicit AtEnd(Action action) : action_(std::move(action)) {}
  AtEnd(const AtEnd&) = delete;
  AtEnd& operator=(const AtEnd&) = delete;
  ~AtEnd() { action_(); }

 private:
  Action action_;
};

/// `stream`, if it is one of `device`.
inline Stream only_on(Device device, const Stream& stream) {
  return stream.device() == device ? stream : Stream();
}

}  // namespace tensorbus::detail
