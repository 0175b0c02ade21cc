#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "bus/description.hpp"
#include "memory/tracked_storage.hpp"
#include "tensor/view_access.hpp"

namespace tensorbus::detail {

/// What a `Message` refers to, and the storage of its tensors: a publisher's `Parcel`, or a
/// reader's `Lease`. Both are recycled with their vectors, so that a hand-off allocates nothing.
class Contents : public TrackedStorage, public Description {
 public:
  const std::shared_ptr<Segment>* segment_at(const void* pointer) const final {
    for (const auto& segment : segments) {
      if (segment->contains(pointer)) return &segment;
    }
    return nullptr;
  }

  /// Says where the next of the described tensors lies.
  void place_next(const std::shared_ptr<Segment>& segment, const void* data) {
    ViewAccess::move(views[segments.size()], data, segment->device());
    segments.push_back(segment);
  }

  std::uint64_t sequence = 0;
  std::int64_t stamp_ns = 0;
  std::string frame_id;
  std::vector<std::shared_ptr<Segment>> segments;  // One for every tensor.
};

/// The system time, in ns since 1970.
std::int64_t now_ns();

}  // namespace tensorbus::detail
