#pragma once

#include <vector>

#include "tensorbus/stream.hpp"

namespace tensorbus::detail {

/// A point in the work of some streams. An empty fence has been reached. It is not thread-safe.
class Fence {
 public:
  Fence() = default;
  Fence(const Fence&) = delete;
  Fence& operator=(const Fence&) = delete;
  ~Fence() { clear(); }

  /// Adds the work queued on `stream` so far. An idle stream adds nothing. Returns false, and adds
  /// nothing, while the stream is being captured: an event would become part of the graph.
  [[nodiscard]] bool try_add(const Stream& stream);

  /// Never blocks. Throws `Error` if the work failed.
  bool is_reached() const;
  /// Orders later work on `stream` after the fence.
  void hold_back(const Stream& stream) const;

  bool empty() const { return events_.empty(); }
  void clear() noexcept;

 private:
  struct Event {
    Device device;
    void* handle;
  };
  std::vector<Event> events_;
};

}  // namespace tensorbus::detail
