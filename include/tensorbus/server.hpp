#pragma once

#include <chrono>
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
#include "tensorbus/topics.hpp"
#include "tensorbus/vision.hpp"

namespace tensorbus {

namespace detail {
class ServerCore;
}

struct InputTopic {
  std::string topic;
  /// The model's input that it feeds. Without one, tensors go to the inputs of their own names, and
  /// a lone tensor of another name to the next input that no topic names.
  std::string input;
  /// With `batch_wait`, the topic of its results, in place of the server's `output`.
  std::string output;
};

/// An output that becomes an input of the next run.
struct Feedback {
  std::string output;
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
  /// Gets the results, with the stamp and the frame of the first topic's message.
  std::string output;
  /// By default the model's.
  std::optional<Device> out_device;
  Delivery delivery = Delivery::latest;
  std::size_t depth = SubscriberOptions{}.depth;
  /// The most bytes that the results of one topic may hold, as in `PublisherOptions`.
  std::optional<std::size_t> memory_limit;
  /// How long to poll for the next message before sleeping. Longer than the time between messages,
  /// it takes a core and saves the wake-up.
  std::chrono::nanoseconds spin = SubscriberOptions{}.spin;

  /// Pairs messages by stamp instead: each within this of the first topic's. Zero asks for equal.
  std::optional<std::chrono::nanoseconds> match;
  /// Makes each topic a camera, whose message is one row of a batch. A run starts when all have
  /// one, or this long after the first came.
  std::optional<std::chrono::nanoseconds> batch_wait;
  /// Each starts as zeros, or as the model's default. A message's tensor of that name replaces it.
  std::vector<Feedback> state;

  /// With this or `resize`, images come as a camera's frames, and get the layout and the dtype that
  /// the model declares. A tensor named as a pixel format overrides `format`.
  std::optional<vision::PreprocessOptions> preprocess;
  /// By default the size that the model declares, else the frame's.
  std::optional<vision::Size> resize;
  /// The inputs that take frames. By default all that have the shape of an image.
  std::vector<std::string> images;

  /// Publishes the `scores` and `labels` of so many classes, best first.
  std::optional<std::size_t> top_k;
  /// Whether `top_k` turns logits into probabilities.
  bool softmax = true;
  /// Publishes a `mask` with the best class of each of the frame's pixels.
  bool argmax = false;
  /// Publishes `boxes`, in the frame's pixels, with their `scores` and `labels`.
  std::optional<vision::DetectOptions> nms;
  std::size_t max_detections = 300;
  /// The outputs that those three read, if the model leaves doubt. For DETR, logits and boxes.
  std::vector<std::string> decode;
  /// The outputs that are published as they are. By default all that are not decoded.
  std::optional<std::vector<std::string>> publish;

  /// Called on the thread that serves.
  std::function<void(const Rejection&)> on_reject;
};

struct StageLatency {
  /// "preprocess", "model", "postprocess", or on a GPU "gpu" for all three; "publish"; "total".
  std::string name;
  LatencyHistogram times;
};

struct ServerStats {
  std::uint64_t received = 0;
  std::uint64_t published = 0;
  /// Runs that gave no result, mostly for inputs that the model does not take.
  std::uint64_t rejected = 0;
  /// Messages that were missed, or that gave way to newer ones.
  std::uint64_t dropped = 0;
  /// With `match`, messages that found no partners. Once closed, those that still waited too.
  std::uint64_t unmatched = 0;
  /// All copies: between devices on the way in and out, into a batch, and the model's own.
  std::uint64_t bytes_copied = 0;
  /// Runs whose preprocessing, model and postprocessing were one launch of a CUDA graph.
  std::uint64_t joined = 0;
  /// Why that graph could not be made; empty unless making it failed.
  std::string graph_problem;
  ModelStats model;
  std::vector<StageLatency> latency;
};

/// The loop of `tensorbus run`: from topics, through a model, to a topic.
/// One thread serves; any thread may call `close` and `stats`.
class TENSORBUS_API Server {
 public:
  /// Throws `ArgumentError` if the topics or the options do not suit the model, and `Error` if no
  /// message can carry its outputs.
  Server(Model model, const ServerOptions& options);
  Server(Server&&) noexcept;
  Server& operator=(Server&&) noexcept;
  ~Server();

  /// Serves until it has published `count` results, or until it is closed. A batch is never cut.
  void run(std::optional<std::uint64_t> count = {});
  /// Waits for input and for room at lossless subscribers, and serves that input. False if the
  /// time is up, or the input is rejected. Throws `ClosedError` once closed, and `Error` if the
  /// device fails.
  bool step(Timeout timeout = {});

  /// For the subscribers of each output topic.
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
