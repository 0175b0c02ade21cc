#include "bus/parcel.hpp"

#include <algorithm>

namespace tensorbus::detail {

Ref<Parcel> Parcel::make(const std::shared_ptr<Spares<Parcel>>& spares) {
  Ref<Parcel> parcel(spares->take());
  parcel->spares_ = spares;
  return parcel;
}

void Parcel::add(Ref<Slot> slot) {
  place_next(slot->segment(), slot->data());
  slots_.push_back(std::move(slot));
}

void Parcel::add(const Tensor& tensor) {
  TrackedStorage* block = TrackedStorage::of(tensor);
  place_next(*block->segment_at(tensor.data()), tensor.data());
  blocks_.emplace_back(block);
}

bool Parcel::has_slots_on(Device device) const {
  const auto is_our_loan = [&](const Ref<TrackedStorage>& block) {
    const auto* loan = dynamic_cast<const Parcel*>(&*block);
    return loan && loan->spares_ == spares_ && loan->has_slots_on(device);
  };
  return (!slots_.empty() && views[0].device() == device) ||
         std::any_of(blocks_.begin(), blocks_.end(), is_our_loan);
}

void Parcel::seal() {
  freeze();
  for (const auto& block : blocks_) block->freeze();
}

bool Parcel::waits_for_gpu() const {
  return !written().empty() || std::any_of(blocks_.begin(), blocks_.end(), [](const auto& block) {
    return !block->written().empty();
  });
}

bool Parcel::is_written() const {
  return written().is_reached() &&
         std::all_of(blocks_.begin(), blocks_.end(),
                     [](const auto& block) { return block->written().is_reached(); });
}

void Parcel::hold_back(const Stream& stream) const {
  written().hold_back(stream);
  for (const auto& block : blocks_) block->written().hold_back(stream);
}

void Parcel::recycle() noexcept {
  segments.clear();
  slots_.clear();
  blocks_.clear();
  sources.clear();
  sequence = 0;
  stage = Stage::open;
  // Dropping this handle may destroy the parcel.
  const auto spares = std::move(spares_);
  spares->put_back(this);
}

}  // namespace tensorbus::detail
