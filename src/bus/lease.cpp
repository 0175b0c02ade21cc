#include "bus/lease.hpp"

#include "bus/inlet.hpp"
#include "tensorbus/memory.hpp"

namespace tensorbus::detail {

void Lease::recycle() noexcept {
  segments.clear();
  copies.clear();
  // Dropping this handle may destroy the inlet, and the lease with it.
  const std::shared_ptr<Inlet> owner = std::move(inlet);
  owner->take_back(this);
}

Ref<Lease> upload(const Ref<Lease>& original, const Stream& stream) {
  Ref<Lease> uploaded = original->inlet->new_lease();
  uploaded->read(original->encoded());
  uploaded->record_stream(stream);
  for (const TensorView& source : original->views) {
    const Tensor destination = allocate(source.shape(), source.dtype(), stream.device(), stream);
    copy(destination, Tensor(source, original), stream);
    const void* data = destination.data();
    uploaded->place_next(*TrackedStorage::of(destination)->segment_at(data), data);
    uploaded->copies.push_back(destination.storage());
  }
  uploaded->sequence = original->sequence;
  uploaded->stamp_ns = original->stamp_ns;
  uploaded->frame_id = original->frame_id;
  return uploaded;
}

}  // namespace tensorbus::detail
