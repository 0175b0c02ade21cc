#include "bus/parcel.hpp"

#include <algorithm>

namespace tensorbus::detail {

Ref<Parcel> Parcel::make(const std::shared_ptr<Spares<Parcel>>& spares) {
  Ref<Parcel> parcel(spares->take());
  parcel->spares_ = spares;
  return parcel;
}

void Parcel::add(std::string_view name, const TensorView& view, Ref<TrackedStorage> block) {
  // Names stay from the last use, so that a long one is not allocated again.
  if (names.size() == views.size()) names.emplace_back();
  names[views.size()] = name;
  views.push_back(view);
  segments.push_back(*block->segment_at(view.data()));
  blocks_.push_back(std::move(block));
  bytes += view.nbytes();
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
  views.clear();
  segments.clear();
  blocks_.clear();
  sources.clear();
  bytes = 0;
  sequence = 0;
  stage = Stage::open;
  // Dropping this handle may destroy the parcel.
  const auto spares = std::move(spares_);
  spares->put_back(this);
}

}  // namespace tensorbus::detail
