#pragma once

#include <atomic>
#include <span>
#include <string>
#include <vector>

#include "memory/deadline.hpp"
#include "serve/job.hpp"
#include "tensorbus/server.hpp"

namespace tensorbus::detail {

/// A server's publishers: one, or one for each camera. Results are written into their memory, so
/// their limit bounds them.
class Outlets {
 public:
  /// `stream` is the model's, on `device`.
  Outlets(const ServerOptions& options, Device device, Stream stream);

  Device device() const { return publishers_.front().device(); }
  /// Memory of that route's publisher.
  Tensor loan(std::size_t route, const Dims& shape, DType dtype);
  /// `tensor`, or for one that must go from the GPU to the host its copy, which is only queued.
  Tensor bring(std::size_t route, const Tensor& tensor);
  /// False if a lossless subscriber's queue is still full when the time is up.
  bool await_room(std::size_t route, Deadline& deadline);
  void publish(const Job& job);

  bool wait_for_subscribers(std::size_t count, Timeout timeout);
  void add_counts(ServerStats& stats) const;
  void close() noexcept;

 private:
  std::vector<Publisher> publishers_;
  Stream stream_;                             // None if the publishers are on another GPU.
  std::atomic<std::uint64_t> downloaded_{0};  // Relaxed: it is only read as a figure.
};

/// The topic of each route.
std::vector<std::string> output_topics(const ServerOptions& options);

}  // namespace tensorbus::detail
