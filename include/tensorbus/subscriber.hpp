#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "tensorbus/export.hpp"
#include "tensorbus/message.hpp"
#include "tensorbus/stream.hpp"
#include "tensorbus/timeout.hpp"

namespace tensorbus {

namespace detail {
class SubscriberCore;
}

/// What happens when a subscriber's queue is full.
enum class Delivery : std::uint8_t {
  latest,    // Its oldest message is dropped. The publisher never waits.
  lossless,  // The publisher waits.
};

struct SubscriberOptions {
  /// How many messages of each publisher may wait in the queue.
  std::size_t depth = 4;
  Delivery delivery = Delivery::latest;
  /// No value takes tensors where they lie. Tensors on another device than this are copied to it.
  std::optional<Device> device;
  /// How long `receive` polls, after each message, before it sleeps.
  std::chrono::nanoseconds spin = std::chrono::microseconds(20);
  /// How many received messages may be alive at once, before `receive` throws `LimitError`.
  std::size_t max_held = 256;
};

struct SubscriberStats {
  std::uint64_t received = 0;
  std::uint64_t dropped = 0;
  std::uint64_t bytes_received = 0;
  /// Messages, and their bytes, that were copied because they lay on another device.
  std::uint64_t copies = 0;
  std::uint64_t bytes_copied = 0;
  std::size_t held = 0;
};

/// Reads a topic. Any thread may call it; `close` ends other threads' waits with `ClosedError`.
class TENSORBUS_API Subscriber {
 public:
  /// Gets every message that running publishers send after this returns.
  explicit Subscriber(std::string_view topic, const SubscriberOptions& options = {});
  Subscriber(Subscriber&&) noexcept = default;
  Subscriber& operator=(Subscriber&& other) noexcept;
  ~Subscriber();

  /// The oldest waiting message, read-only, or nothing when the time is up. Work on `stream` sees
  /// it finished, and its memory is reused only after the work queued there when it is released.
  ///
  /// Throws `LimitError` while too many messages are held, and `Error`, once, for a message or a
  /// publisher that cannot be read. The subscriber goes on working after both.
  std::optional<Message> receive(Timeout timeout = {}, const Stream& stream = {});

  /// A descriptor for `poll`, readable while a message waits, and once the subscriber is closed.
  /// Call `receive` with a timeout of zero then: it may find none. Valid until destruction.
  int fileno();

  /// How many messages this subscriber has missed.
  std::uint64_t dropped() const { return stats().dropped; }
  SubscriberStats stats() const;
  std::size_t publisher_count() const;
  const std::string& topic() const;

  /// Messages that were received stay valid.
  void close() noexcept;
  bool closed() const;

 private:
  friend TENSORBUS_API std::optional<std::size_t> wait_any(std::span<Subscriber* const>, Timeout);
  detail::SubscriberCore& core() const;

  std::shared_ptr<detail::SubscriberCore> core_;
};

/// The index of a subscriber for which `receive` will not block, or nothing when the time is up.
/// Of several, it is the one whose message was sent first, so none is starved.
TENSORBUS_API std::optional<std::size_t> wait_any(std::span<Subscriber* const> subscribers,
                                                  Timeout timeout = {});

}  // namespace tensorbus
