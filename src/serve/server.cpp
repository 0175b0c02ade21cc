#include "tensorbus/server.hpp"

#include <atomic>

#include "bus/names.hpp"
#include "serve/matcher.hpp"
#include "tensor/text.hpp"
#include "tensorbus/error.hpp"

namespace tensorbus {
namespace detail {
namespace {

void refuse_loops(const ServerOptions& options) {
  for (const InputTopic& input : options.inputs) {
    if (canonical_topic(input.topic) != canonical_topic(options.output)) continue;
    fail<ArgumentError>(quote(input.topic), " cannot be both an input and the output: each result ",
                        "would come back as an input");
  }
}

// Otherwise the server would start, and then reject every message.
void refuse_unsendable(std::span<const Port> outputs) {
  if (outputs.size() > limits::tensors) {
    fail<Error>("the model has ", outputs.size(), " outputs, but a message may have at most ",
                limits::tensors, " tensors");
  }
  for (const Port& output : outputs) {
    if (output.name.size() <= limits::name_bytes && is_text(output.name)) continue;
    fail<Error>("rename the model's output ", quote(output.name), ": a name in a message must be ",
                "UTF-8 of at most ", limits::name_bytes, " bytes");
  }
}

}  // namespace

/// A job goes through the stages in turn: match, infer, publish. Each replaces the job's tensors,
/// and queues its GPU work on the one stream.
class ServerCore {
 public:
  ServerCore(Model&& loaded, const ServerOptions& options)
      : model(std::move(loaded)),
        publisher(options.output, {.device = options.output_device.value_or(model.device())}),
        matcher(model.inputs(), options),
        stream_(Stream::create(model.device())),
        on_reject_(options.on_reject) {}

  bool step(Timeout timeout) {
    bool has_input = false;
    try {
      has_input = matcher.wait(timeout, stream_);
      if (!has_input) return false;
      matcher.take(job_);
      infer();
      publish();
      return true;
    } catch (const ClosedError&) {
      throw;
    } catch (const Error& error) {
      job_.tensors.clear();
      stream_.synchronize();  // A device that has failed throws here, which ends the loop.
      rejected.fetch_add(1, std::memory_order_relaxed);
      if (on_reject_) {
        on_reject_({has_input ? matcher.describe_taken() : "a message", error.what()});
      }
      return false;
    }
  }

  Model model;
  // Made before the subscribers: whoever sees those can count on the output topic.
  Publisher publisher;
  Matcher matcher;
  std::atomic<std::uint64_t> rejected{0};  // Relaxed: it is only read as a figure.

 private:
  void infer() {
    std::vector<NamedTensor> results = model.run(job_.tensors, stream_);
    // A camera that outruns the GPU must fill the subscriber's queue, where `delivery` decides what
    // happens, and not the stream.
    stream_.synchronize();
    job_.tensors.clear();
    std::ranges::move(results, std::back_inserter(job_.tensors));
  }

  // The model's outputs lie in shareable memory, so they are copied only to another device.
  void publish() {
    const Device device = publisher.device();
    const bool is_ours = device.is_cpu() || device == stream_.device();
    publisher.send(job_.tensors, {is_ours ? stream_ : Stream(), job_.stamp_ns, job_.frame_id});
    job_.tensors.clear();
  }

  Stream stream_;
  std::function<void(const Rejection&)> on_reject_;
  Job job_;
};

}  // namespace detail

Server::Server(Model model, const ServerOptions& options) {
  detail::refuse_loops(options);
  detail::refuse_unsendable(model.outputs());
  core_ = std::make_unique<detail::ServerCore>(std::move(model), options);
}

Server::Server(Server&&) noexcept = default;
Server& Server::operator=(Server&&) noexcept = default;
Server::~Server() = default;

detail::ServerCore& Server::core() const {
  if (!core_) throw ClosedError("this server has been moved from");
  return *core_;
}

void Server::run(std::optional<std::uint64_t> count) {
  detail::ServerCore& server = core();
  try {
    for (std::uint64_t published = 0; published != count;) published += server.step({});
  } catch (const ClosedError&) {
    return;
  }
}

bool Server::step(Timeout timeout) { return core().step(timeout); }

bool Server::wait_for_subscribers(std::size_t count, Timeout timeout) {
  return core().publisher.wait_for_subscribers(count, timeout);
}

const Model& Server::model() const { return core().model; }

ServerStats Server::stats() const {
  const PublisherStats output = core().publisher.stats();
  ServerStats stats{.published = output.published,
                    .rejected = core().rejected.load(std::memory_order_relaxed),
                    .model = core().model.stats()};
  stats.bytes_copied = output.bytes_copied + stats.model.bytes_copied;
  core().matcher.add_counts(stats);
  return stats;
}

void Server::close() noexcept {
  if (!core_) return;
  core_->matcher.close();
  core_->publisher.close();
}

}  // namespace tensorbus
