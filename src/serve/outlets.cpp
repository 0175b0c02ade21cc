#include "serve/outlets.hpp"

#include <algorithm>

#include "tensorbus/error.hpp"
#include "tensorbus/memory.hpp"

namespace tensorbus::detail {

std::vector<std::string> output_topics(const ServerOptions& options) {
  if (!options.batch_wait) return {options.output};
  std::vector<std::string> topics;
  topics.reserve(options.inputs.size());
  for (const InputTopic& camera : options.inputs) {
    topics.push_back(camera.output.empty() ? options.output : camera.output);
  }
  return topics;
}

Outlets::Outlets(const ServerOptions& options, Device device, Stream stream) {
  const Device to = options.out_device.value_or(device);
  if (to.is_cpu() || to == device) stream_ = std::move(stream);
  for (const std::string& topic : output_topics(options)) {
    publishers_.emplace_back(topic,
                             PublisherOptions{.device = to, .memory_limit = options.memory_limit});
  }
}

Tensor Outlets::loan(std::size_t route, const Dims& shape, DType dtype) {
  return publishers_[route].loan(shape, dtype, {.stream = stream_}).tensor();
}

// Queued behind the model, the download is waited for with it. `send` would make a second wait.
Tensor Outlets::bring(std::size_t route, const Tensor& tensor) {
  if (tensor.device().is_cpu() || !device().is_cpu()) return tensor;
  Tensor on_host = loan(route, tensor.shape(), tensor.dtype());
  copy(on_host, tensor, stream_);
  downloaded_.fetch_add(tensor.nbytes(), std::memory_order_relaxed);
  return on_host;
}

bool Outlets::await_room(std::size_t route, Deadline& deadline) {
  const Timeout left = deadline.remaining();
  if (!left) return true;  // The results' own loans will wait.
  try {
    publishers_[route].loan({0}, dtypes::uint8, {.stream = stream_, .timeout = left});
  } catch (const TimeoutError&) {
    return false;
  } catch (const LimitError&) {  // NOLINT(bugprone-empty-catch): the run will meet it, and say so.
  }
  return true;
}

void Outlets::publish(const Job& job) {
  publishers_[job.route].send(job.results, {stream_, job.stamp_ns, job.frame_id});
}

bool Outlets::wait_for_subscribers(std::size_t count, Timeout timeout) {
  Deadline deadline(timeout);
  return std::ranges::all_of(publishers_, [&](Publisher& publisher) {
    return publisher.wait_for_subscribers(count, deadline.remaining());
  });
}

void Outlets::add_counts(ServerStats& stats) const {
  stats.bytes_copied += downloaded_.load(std::memory_order_relaxed);
  for (const Publisher& publisher : publishers_) {
    const PublisherStats counts = publisher.stats();
    stats.published += counts.published;
    stats.bytes_copied += counts.bytes_copied;
  }
}

void Outlets::close() noexcept {
  for (Publisher& publisher : publishers_) publisher.close();
}

}  // namespace tensorbus::detail
