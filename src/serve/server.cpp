#include "tensorbus/server.hpp"

#include <algorithm>
#include <atomic>

#include "bus/names.hpp"
#include "serve/engine.hpp"
#include "serve/matcher.hpp"
#include "serve/wiring.hpp"
#include "tensor/text.hpp"
#include "tensorbus/error.hpp"

namespace tensorbus {
namespace detail {
namespace {

void refuse_if(bool is_wrong, const char* reason) {
  if (is_wrong) throw ArgumentError(reason);
}

void check_options(const ServerOptions& options) {
  const std::chrono::nanoseconds zero{0};
  const int decoders = options.top_k.has_value() + options.argmax + options.nms.has_value();
  refuse_if(options.inputs.empty(), "a server needs an input topic");
  refuse_if(decoders > 1, "choose one of top-k, argmax and nms");
  refuse_if(decoders == 0 && !options.decode.empty(), "decoding needs top-k, argmax or nms");
  refuse_if(!takes_frames(options) && !options.images.empty(),
            "an image input needs a way to preprocess its frames, such as a size to resize to");
  refuse_if(options.match.value_or(zero) < zero || options.batch_wait.value_or(zero) < zero ||
                options.spin < zero,
            "a time cannot be negative");
  refuse_if(options.match && options.batch_wait,
            "topics are either matched by stamp, or cameras of a batch, but not both");
  refuse_if(options.match && options.inputs.size() < 2, "matching by stamp needs several topics");
  refuse_if(options.batch_wait && !options.state.empty(),
            "the cameras of a batch cannot have state. Run the model once for each");
  for (const InputTopic& input : options.inputs) {
    refuse_if(!options.batch_wait && !input.output.empty(),
              "a topic has an output of its own only as a camera of a batch");
    for (const std::string& output : output_topics(options)) {
      if (canonical_topic(input.topic) != canonical_topic(output)) continue;
      fail<ArgumentError>(quote(input.topic), " cannot be both an input and the output: each ",
                          "result would come back as an input");
    }
  }
}

/// Where the model wants all that topics bring. The subscriber takes it there, which also works for
/// a GPU's messages in a process that has no GPU.
std::optional<Device> common_device(std::span<const Port> ports, Device model) {
  const auto differ = [](const Port& a, const Port& b) { return a.device != b.device; };
  if (std::ranges::adjacent_find(ports, differ) != ports.end()) return {};
  return ports.empty() ? model : ports.front().device;
}

}  // namespace

/// The loop: gathers messages into jobs, runs them, and publishes or rejects each. All GPU work is
/// queued on the one stream.
class ServerCore {
 public:
  ServerCore(Model&& loaded, const ServerOptions& options)
      : model_(std::move(loaded)),
        stream_(Stream::create(model_.device())),
        clock_(model_.device(), output_topics(options).front()),
        engine_(model_, options, stream_, clock_),
        wiring_(engine_.feeder().ports(), options),
        outlets_(options, model_.device(), stream_),
        matcher_(options, common_device(model_.inputs(), model_.device())),
        is_batched_(options.batch_wait.has_value()),
        jobs_(is_batched_ ? options.inputs.size() : 1),
        on_reject_(options.on_reject) {}

  /// Returns how many results it has published.
  std::size_t step(Timeout timeout) {
    // No message is held beyond its run, however that ends.
    const AtEnd release([this] { std::ranges::for_each(jobs_, &Job::clear); });
    bool is_ready = false;
    attempt(nullptr, [&] { is_ready = wait(timeout); });
    if (!is_ready) return 0;
    const StageClock::Scope stage(clock_, Stage::total);
    std::size_t published = 0;
    // Cameras whose shapes differ in the model cannot share a run.
    for (std::span<Job> left = take_jobs(); !left.empty();) {
      const auto others = std::ranges::partition(
          left.subspan(1), [&](const Job& job) { return Feeder::can_share_run(left[0], job); });
      published += serve(left.first(left.size() - others.size()));
      left = left.last(others.size());
    }
    return published;
  }

  ServerStats stats() const {
    ServerStats stats{.rejected = rejected_.load(std::memory_order_relaxed),
                      .model = model_.stats(),
                      .latency = clock_.latency()};
    stats.bytes_copied = stats.model.bytes_copied;
    outlets_.add_counts(stats);
    matcher_.add_counts(stats);
    engine_.add_counts(stats);
    return stats;
  }

  const Model& model() const { return model_; }

  bool wait_for_subscribers(std::size_t count, Timeout timeout) {
    return outlets_.wait_for_subscribers(count, timeout);
  }

  void close() noexcept {
    matcher_.close();
    outlets_.close();
  }

 private:
  bool wait(Timeout timeout) {
    Deadline deadline(timeout);
    if (!matcher_.wait(deadline, stream_)) return false;
    for (std::size_t route = 0; route < jobs_.size(); ++route) {
      if (matcher_.has(route) && !outlets_.await_room(route, deadline)) return false;
    }
    return true;
  }

  std::span<Job> take_jobs() {
    std::size_t count = 0;
    for (std::size_t route = 0; route < jobs_.size(); ++route) {
      if (!matcher_.has(route)) continue;
      Job& job = jobs_[count];
      job.route = route;
      // All are used up, even if one is wrong.
      for (std::size_t topic = route; topic < end_of_topics(job); ++topic) {
        taken_.push_back(matcher_.take(topic));
      }
      job.stamp_ns = taken_.front().stamp_ns();
      job.frame_id = taken_.front().frame_id();
      count += attempt(&job, [&] {
        const AtEnd release([this] { taken_.clear(); });
        for (std::size_t i = 0; i < taken_.size(); ++i) wiring_.connect(route + i, taken_[i], job);
        engine_.feeder().admit(job);
      });
    }
    return std::span(jobs_).first(count);
  }

  std::size_t serve(std::span<Job> jobs) {
    if (jobs.size() == 1) {
      if (!attempt(jobs.data(), [&] { engine_.run(jobs, outlets_); })) return 0;
    } else if (!run_batch(jobs)) {
      // One camera's fault must not cost the others their results.
      std::size_t published = 0;
      for (Job& job : jobs) published += serve({&job, 1});
      return published;
    }
    const StageClock::Scope stage(clock_, Stage::publish);
    return std::ranges::count_if(jobs, [&](Job& job) {
      job.inputs.clear();
      return attempt(&job, [&] { outlets_.publish(job); });
    });
  }

  bool run_batch(std::span<Job> jobs) {
    try {
      engine_.run(jobs, outlets_);
      return true;
    } catch (const ClosedError&) {
      throw;
    } catch (const Error&) {
      stream_.synchronize();
      for (Job& job : jobs) job.results.clear();
      return false;
    }
  }

  /// Does `action`, or rejects the job, which is null while there is none yet.
  template <class Action>
  bool attempt(Job* job, Action action) {
    try {
      action();
      return true;
    } catch (const ClosedError&) {
      throw;
    } catch (const Error& error) {
      stream_.synchronize();  // A device that has failed throws here, which ends the loop.
      if (job) job->clear();
      rejected_.fetch_add(1, std::memory_order_relaxed);
      if (on_reject_) on_reject_({job ? describe(*job) : "a message", error.what()});
      return false;
    }
  }

  std::size_t end_of_topics(const Job& job) const {
    return is_batched_ ? job.route + 1 : matcher_.size();
  }

  std::string describe(const Job& job) const {
    std::string text = matcher_.describe_taken(job.route);
    for (std::size_t topic = job.route + 1; topic < end_of_topics(job); ++topic) {
      text += " with " + matcher_.describe_taken(topic);
    }
    return text;
  }

  Model model_;
  Stream stream_;
  StageClock clock_;
  Engine engine_;
  Wiring wiring_;
  // Made after all checks, and in this order: whoever sees the subscribers can count on the output.
  Outlets outlets_;
  Matcher matcher_;
  bool is_batched_;
  std::vector<Job> jobs_;
  std::vector<Message> taken_;
  std::function<void(const Rejection&)> on_reject_;
  std::atomic<std::uint64_t> rejected_{0};  // Relaxed: it is only read as a figure.
};

}  // namespace detail

Server::Server(Model model, const ServerOptions& options) {
  detail::check_options(options);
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
    for (std::uint64_t published = 0; !count || published < *count;) published += server.step({});
  } catch (const ClosedError&) {
    return;
  }
}

bool Server::step(Timeout timeout) { return core().step(timeout) > 0; }

bool Server::wait_for_subscribers(std::size_t count, Timeout timeout) {
  return core().wait_for_subscribers(count, timeout);
}

const Model& Server::model() const { return core().model(); }

ServerStats Server::stats() const { return core().stats(); }

void Server::close() noexcept {
  if (core_) core_->close();
}

}  // namespace tensorbus
