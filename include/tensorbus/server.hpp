#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "tensorbus/export.hpp"
#include "tensorbus/model.hpp"
#include "tensorbus/subscriber.hpp"
#include "tensorbus/timeout.hpp"

namespace tensorbus {

namespace detail {
class ServerCore;
}

struct InputTopic {
  std::string topic;
  /// The model's input that it feeds. Without one, tensors go to the inputs of their own names, and
  /// a lone tensor of another name to the next input that no topic names.
  std::string input;
};

struct Rejection {
  std::string what;    // "message 7 of 'camera'"
  std::string reason;  // What was expected, and what came.
};

struct ServerOptions {
  /// A run takes one message from each. With `lossless` they are paired in order. With `latest`, a
  /// message that waits for the other topics gives way to a newer one.
  std::vector<InputTopic> inputs;
  /// Gets the model's outputs, with the stamp and the frame of the first topic's message.
  std::string output;
  /// By default the model's.
  std::optional<Device> output_device;
  Delivery delivery = Delivery::latest;
  std::size_t depth = SubscriberOptions{}.depth;
  /// Called on the thread that serves.
  std::function<void(const Rejection&)> on_reject;
};

struct ServerStats {
  std::uint64_t received = 0;
  std::uint64_t published = 0;
  /// Runs that gave no result, mostly for inputs that the model does not take.
  std::uint64_t rejected = 0;
  /// Messages that were missed, or that gave way to newer ones.
  std::uint64_t dropped = 0;
  /// All copies: between devices on the way in and out, and the model's own.
  std::uint64_t bytes_copied = 0;
  ModelStats model;
};

/// The loop of `tensorbus run`: from topics, through a model, to a topic.
/// One thread serves; any thread may call `close` and `stats`.
class TENSORBUS_API Server {
 public:
  /// Throws `ArgumentError` if the topics cannot feed the model's inputs, and `Error` if no
  /// message can carry its outputs.
  Server(Model model, const ServerOptions& options);
  Server(Server&&) noexcept;
  Server& operator=(Server&&) noexcept;
  ~Server();

  /// Serves until `count` results have been published, or until it is closed.
  void run(std::optional<std::uint64_t> count = {});
  /// Waits for input and serves it. False if the time is up, or the input is rejected.
  /// Throws `ClosedError` once closed, and `Error` if the device fails.
  bool step(Timeout timeout = {});

  /// For the subscribers of the output topic.
  bool wait_for_subscribers(std::size_t count, Timeout timeout = {});
  const Model& model() const;
  ServerStats stats() const;

  /// Ends `run`. What has been published is still delivered.
  void close() noexcept;

 private:
  detail::ServerCore& core() const;

  std::unique_ptr<detail::ServerCore> core_;
};

}  // namespace tensorbus
