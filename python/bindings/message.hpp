#pragma once

#include <optional>
#include <string>

#include "convert.hpp"
#include "tensorbus/message.hpp"

namespace tensorbus::python {

/// `tb.Message`: a share of a message, which can be given up before the object itself goes.
class HeldMessage {
 public:
  /// `stream` is the one that was named for it.
  HeldMessage(Message message, Stream stream)
      : message_(std::move(message)), stream_(std::move(stream)) {}

  /// Throws `ClosedError` once it has been released.
  const Message& get() const;
  bool is_released() const { return !message_; }
  /// Its header stays readable. `state` completes "the message has been ...".
  void release(const char* state);

  std::uint64_t sequence() const { return message_ ? message_->sequence() : sequence_; }
  std::int64_t stamp_ns() const { return message_ ? message_->stamp_ns() : stamp_ns_; }
  const std::string& frame_id() const { return message_ ? message_->frame_id() : frame_id_; }
  const char* state() const { return state_; }

  nb::object to_python(Tensor tensor) const;

 private:
  std::optional<Message> message_;
  Stream stream_;
  const char* state_ = "";
  std::uint64_t sequence_ = 0;
  std::int64_t stamp_ns_ = 0;
  std::string frame_id_;
};

}  // namespace tensorbus::python
