#pragma once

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
class PublisherCore;
}

struct PublisherOptions {
  Device device;
  /// Keeps the last message, and gives it to each subscriber that joins later.
  bool keep_last = false;
  /// The most bytes that its pool may hold. By default, a quarter of the device's memory.
  std::optional<std::size_t> memory_limit;
};

struct SendOptions {
  /// The stream that fills the message. Readers see it after the work queued there at publishing.
  Stream stream;
  std::optional<std::int64_t> stamp_ns;
  std::string_view frame_id;
  /// How long to wait for room at a lossless subscriber, before `TimeoutError`.
  Timeout timeout;
};

struct TensorSpec {
  std::string name;
  Dims shape;
  DType dtype;
};

struct NamedTensor {
  std::string name;
  Tensor tensor;
};

struct PublisherStats {
  std::uint64_t published = 0;
  std::uint64_t bytes_published = 0;
  /// By `send`, and by downloads for subscribers on another device.
  std::uint64_t bytes_copied = 0;
  std::size_t pool_bytes = 0;
  std::size_t memory_limit = 0;
};

/// A message being written, in memory that is not initialised. Dropping it publishes nothing.
class TENSORBUS_API Loan : public Message {
 public:
  Loan(Ref<Storage> contents, std::shared_ptr<detail::PublisherCore> publisher, Timeout timeout);

  void set_stamp_ns(std::int64_t stamp_ns);
  void set_frame_id(std::string_view frame_id);

  /// Hands the message over, once; from then on its tensors are read-only. Never waits for the GPU.
  /// It waits, within the loan's timeout, only if the room that `loan` saw has been taken since.
  /// After `TimeoutError` it can be called again.
  void publish() { publish(timeout_); }
  void publish(Timeout timeout);

 private:
  std::shared_ptr<detail::PublisherCore> publisher_;
  Timeout timeout_;
};

/// Writes to a topic. Any thread may call it; `close` ends other threads' waits with `ClosedError`.
class TENSORBUS_API Publisher {
 public:
  /// Subscribers that exist by now get its first message.
  explicit Publisher(std::string_view topic, const PublisherOptions& options = {});
  Publisher(Publisher&&) noexcept = default;
  Publisher& operator=(Publisher&& other) noexcept;
  ~Publisher();

  /// Memory to write a message into. Throws `TimeoutError`, or `LimitError` if the pool is full.
  Loan loan(const Dims& shape, DType dtype, const SendOptions& options = {});
  Loan loan(std::span<const TensorSpec> tensors, const SendOptions& options = {});

  /// Publishes tensors of any layout and device, with one copy. A contiguous tensor from `allocate`
  /// or a loan, on this publisher's device, is not copied, and becomes read-only.
  /// Host memory may be changed once this returns; GPU memory, by later work on the stream.
  void send(const Tensor& tensor, const SendOptions& options = {});
  void send(const TensorView& view, const SendOptions& options = {});
  void send(std::span<const NamedTensor> tensors, const SendOptions& options = {});

  bool wait_for_subscribers(std::size_t count, Timeout timeout = {});
  std::size_t subscriber_count() const;

  const std::string& topic() const;
  Device device() const;
  PublisherStats stats() const;

  /// Waits for the GPU work of what it has published, all of which is still delivered.
  void close() noexcept;
  bool closed() const;

 private:
  detail::PublisherCore& core() const;

  std::shared_ptr<detail::PublisherCore> core_;
};

}  // namespace tensorbus
