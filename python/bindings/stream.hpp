#pragma once

#include <cstdint>
#include <optional>

#include "convert.hpp"

namespace tensorbus::python {

/// A `stream` argument, whose GPU may be known only once the array that it is for has been read.
class StreamArgument {
 public:
  StreamArgument() = default;
  explicit StreamArgument(Stream stream) : stream_(std::move(stream)) {}
  /// Takes what `to_stream` takes, and -1. `argument` must outlive this.
  explicit StreamArgument(nb::handle argument) {
    if (!argument.is_none()) parse(argument);
  }

  /// DLPack's -1: order nothing.
  bool skips_ordering() const { return skips_ordering_; }
  bool is_named() const { return stream_ || handle_; }
  /// As `to_stream`.
  Stream resolve(Device device) const;

 private:
  void parse(nb::handle argument);

  Stream stream_;
  std::optional<std::uintptr_t> handle_;
  std::optional<Device> device_;
  nb::handle owner_;
  bool skips_ordering_ = false;
};

/// For all but `view` and `__dlpack__`, which alone may skip ordering.
StreamArgument to_ordering_stream(nb::handle stream);

/// Orders `consumer` after `producer`, and returns the stream on which the data is then valid.
/// An empty `producer` has no work pending, and an empty `consumer` is the host.
Stream hand_over(const Stream& producer, const Stream& consumer);

/// Orders later work of `producer` after what `consumer` has queued, if both are streams.
inline void hand_back(const Stream& consumer, const Stream& producer) {
  if (consumer && producer) hand_over(consumer, producer);
}

}  // namespace tensorbus::python
