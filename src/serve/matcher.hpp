#pragma once

#include <atomic>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "tensorbus/server.hpp"

namespace tensorbus::detail {

/// What passes through the stages of a server: a run's inputs at first, and at last its results.
struct Job {
  std::vector<NamedTensor> tensors;
  std::int64_t stamp_ns = 0;
  std::string frame_id;
};

/// The first stage: gathers a message from each input topic, and names their tensors for the model.
class Matcher {
 public:
  /// Throws `ArgumentError` if the topics cannot feed `ports`, which must outlive this.
  Matcher(std::span<const Port> ports, const ServerOptions& options);

  /// True once every topic has a message. Throws as `Subscriber::receive` does.
  bool wait(Timeout timeout, const Stream& stream);
  /// Moves those messages into `job`. Throws `ArgumentError` for one that feeds no input; they are
  /// used up even then.
  void take(Job& job);
  /// The messages last taken: "message 7 of 'camera'".
  std::string describe_taken() const;

  void add_counts(ServerStats& stats) const;
  void close() noexcept;

 private:
  struct Source {
    Subscriber subscriber;
    std::string input;      // Where a lone tensor goes; may be empty.
    bool is_named = false;  // The user chose that input, so the source feeds no other.
    std::optional<Message> message;
    std::uint64_t taken = 0;
  };

  void add_tensors(const Source& source, const Message& message, Job& job) const;
  bool is_open_input(const std::string& name) const;

  std::span<const Port> ports_;
  Delivery delivery_;
  std::vector<Source> sources_;
  std::vector<Subscriber*> watched_;
  std::vector<Message> taking_;
  std::atomic<std::uint64_t> replaced_{0};  // Relaxed: it is only read as a figure.
};

}  // namespace tensorbus::detail
