#include "bus/lease.hpp"

#include "bus/inlet.hpp"
#include "tensorbus/memory.hpp"

namespace tensorbus::detail {

void Lease::recycle() noexcept {
  views.clear();
  segments.clear();
  copies.clear();
  // Dropping this handle may destroy the inlet, and the lease with it.
  const std::shared_ptr<Inlet> owner = std::move(inlet);
  owner->take_back(this);
}

Ref<Lease> upload(const Ref<Lease>& original, const Stream& stream) {
  Ref<Lease> uploaded = original->inlet->new_lease();
  uploaded->record_stream(stream);
  for (const TensorView& source : original->views) {
    Tensor destination = allocate(source.shape(), source.dtype(), stream.device(), stream);
    copy(destination, Tensor(source, original), stream);
    destination.make_readonly();
    uploaded->views.push_back(destination);
    uploaded->segments.push_back(*TrackedStorage::of(destination)->segment_at(destination.data()));
    uploaded->copies.push_back(destination.storage());
  }
  uploaded->sequence = original->sequence;
  uploaded->stamp_ns = original->stamp_ns;
  uploaded->frame_id = original->frame_id;
  uploaded->names = original->names;
  return uploaded;
}

}  // namespace tensorbus::detail
