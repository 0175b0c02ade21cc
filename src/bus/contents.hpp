#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "memory/tracked_storage.hpp"

namespace tensorbus::detail {

/// What a `Message` refers to, and the storage of its tensors: a publisher's `Parcel`, or a
/// reader's `Lease`. Both are recycled with their vectors, so that a hand-off allocates nothing.
class Contents : public TrackedStorage {
 public:
  const std::shared_ptr<Segment>* segment_at(const void* pointer) const final {
    for (const auto& segment : segments) {
      if (segment->contains(pointer)) return &segment;
    }
    return nullptr;
  }

  std::uint64_t sequence = 0;
  std::int64_t stamp_ns = 0;
  std::string frame_id;
  std::size_t bytes = 0;

  // One of each for every tensor.
  std::vector<std::string> names;
  std::vector<TensorView> views;
  std::vector<std::shared_ptr<Segment>> segments;
};

/// The system time, in ns since 1970.
std::int64_t now_ns();

}  // namespace tensorbus::detail
