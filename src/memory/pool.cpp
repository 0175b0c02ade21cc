#include "memory/pool.hpp"

#include <algorithm>
#include <bit>
#include <deque>

#include "memory/processor.hpp"
#include "tensorbus/memory.hpp"

namespace tensorbus::detail {
namespace {

// Four classes to each doubling waste at most a fifth, and a slot may serve a request of half its
// size, so sizes that change a little from message to message reuse the same memory.
constexpr std::size_t classes_per_doubling = 4;
constexpr std::size_t smallest_slab = std::size_t{64} << 10;
// Idle memory that a growing pool keeps, for sizes that alternate.
constexpr std::size_t idle_allowance = std::size_t{64} << 20;
constexpr int idle_trims = 3;
// So that a slow publisher does not fault in fresh pages each time.
constexpr int idle_trims_of_last_used = 60;

std::size_t class_of(std::size_t bytes) {
  const std::size_t below = (std::max<std::size_t>(bytes, 1) - 1) / alignment;
  if (below < classes_per_doubling) return below;
  const std::size_t shift = std::bit_width(below) - 3;
  return shift * classes_per_doubling + (below >> shift);
}

std::size_t size_of(std::size_t size_class) {
  if (size_class < classes_per_doubling) return (size_class + 1) * alignment;
  const std::size_t shift = size_class / classes_per_doubling - 1;
  return ((size_class - shift * classes_per_doubling + 1) << shift) * alignment;
}

std::size_t round_up(std::size_t value, std::size_t unit) {
  return (value + unit - 1) / unit * unit;
}

}  // namespace

/// A segment, cut into slots of one size as they are needed.
struct Pool::Slab {
  std::shared_ptr<Segment> segment;
  std::size_t size_class = 0;
  std::size_t slot_bytes = 0;
  std::deque<Slot> slots;
  std::size_t in_use = 0;
  int trims_survived = 0;

  std::size_t capacity() const { return segment->size() / slot_bytes; }
};

Pool::Pool(Device device, std::size_t limit)
    : device_(device),
      backend_(Backend::of(device)),
      granularity_(backend_.granularity(device)),
      limit_(std::min(limit, backend_.memory_bytes(device))),
      free_(class_of(limit_) + classes_per_doubling + 1) {}

Pool::~Pool() = default;

std::size_t Pool::slot_bytes(std::size_t bytes) { return size_of(class_of(bytes)); }

bool Pool::could_ever_hold(std::size_t bytes) const {
  return bytes <= limit_ && round_up(size_of(class_of(bytes)), granularity_) <= limit_;
}

Ref<Slot> Pool::try_acquire(std::size_t bytes) {
  if (bytes > limit_) return {};
  const std::size_t size_class = class_of(bytes);
  std::list<Slab> retired;  // Unmapped once the lock has been given up.
  const std::lock_guard lock(mutex_);
  Slot* slot = pop_free(size_class);
  if (!slot && grow(size_class, retired)) slot = pop_free(size_class);
  if (!slot) return {};
  ++slot->slab_->in_use;
  slot->slab_->trims_survived = 0;
  last_used_ = slot->slab_;
  slot->pool_ = Ref(this);
  return Ref(slot);
}

Slot* Pool::pop_free(std::size_t size_class) {
  for (std::size_t larger = 0; larger <= classes_per_doubling; ++larger) {
    auto& free = free_[size_class + larger];
    if (free.empty()) continue;
    Slot* slot = free.back();
    free.pop_back();
    return slot;
  }
  return nullptr;
}

bool Pool::grow(std::size_t size_class, std::list<Slab>& retired) {
  const std::size_t slot_bytes = size_of(size_class);
  std::size_t slots_of_class = 0;
  std::size_t idle = 0;
  Slab* open = nullptr;
  for (Slab& slab : slabs_) {
    if (slab.in_use == 0) idle += slab.segment->size();
    if (slab.size_class != size_class) continue;
    slots_of_class += slab.slots.size();
    if (slab.slots.size() < slab.capacity()) open = &slab;
  }

  if (!open) {
    const std::size_t least = round_up(slot_bytes, granularity_);
    retire_idle(retired, [&](const Slab& slab) {
      if (idle <= std::max(idle_allowance, 2 * least) && least <= limit_ - reserved_) return false;
      idle -= slab.segment->size();
      return true;
    });
    if (least > limit_ - reserved_) return false;
    // Each segment costs a descriptor, so they grow with their class. But spare room in one is of
    // no use to other sizes, so none takes more than a small share of what is left.
    const std::size_t wanted = std::max(smallest_slab, slots_of_class / 2 * slot_bytes);
    const std::size_t share = std::min(wanted, (limit_ - reserved_) / 8);
    const std::size_t size =
        std::max(least, round_up(share / slot_bytes * slot_bytes, granularity_));
    auto segment = backend_.create(device_, size <= limit_ - reserved_ ? size : least);
    open = &slabs_.emplace_back();
    open->segment = std::move(segment);
    open->size_class = size_class;
    open->slot_bytes = slot_bytes;
    reserved_ += open->segment->size();
  }

  // Room for every slot of the class, so that putting one back cannot fail.
  free_[size_class].reserve(std::bit_ceil(slots_of_class + 1));
  Slot& slot = open->slots.emplace_back();
  slot.slab_ = open;
  slot.data_ = open->segment->data() + (open->slots.size() - 1) * slot_bytes;
  free_[size_class].push_back(&slot);
  return true;
}

template <class Wanted>
void Pool::retire_idle(std::list<Slab>& retired, Wanted wanted) {
  for (auto next = slabs_.begin(); next != slabs_.end();) {
    const auto slab = next++;
    if (slab->in_use > 0 || !wanted(*slab)) continue;
    std::erase_if(free_[slab->size_class], [&](const Slot* slot) { return slot->slab_ == &*slab; });
    reserved_ -= slab->segment->size();
    if (last_used_ == &*slab) last_used_ = nullptr;
    retired.splice(retired.end(), slabs_, slab);
  }
}

void Pool::trim() {
  std::list<Slab> retired;
  const std::lock_guard lock(mutex_);
  retire_idle(retired, [&](Slab& slab) {
    return ++slab.trims_survived > (&slab == last_used_ ? idle_trims_of_last_used : idle_trims);
  });
}

void Pool::wind_down() {
  std::list<Slab> retired;
  const std::lock_guard lock(mutex_);
  winding_down_ = true;
  retire_idle(retired, [](const Slab&) { return true; });
}

std::size_t Pool::reserved_bytes() const {
  const std::lock_guard lock(mutex_);
  return reserved_;
}

void Pool::put_back(Slot& slot) noexcept {
  std::list<Slab> retired;
  const std::lock_guard lock(mutex_);
  free_[slot.slab_->size_class].push_back(&slot);
  // It is the next to be written, and its first cache line is still a reader's.
  if (device_.is_cpu()) prefetch_for_writing(slot.data_);
  if (--slot.slab_->in_use == 0 && winding_down_) {
    retire_idle(retired, [](const Slab&) { return true; });
  }
}

const std::shared_ptr<Segment>& Slot::segment() const { return slab_->segment; }

const std::shared_ptr<Segment>* Slot::segment_at(const void* pointer) const {
  return segment()->contains(pointer) ? &segment() : nullptr;
}

void Slot::recycle() noexcept {
  // Putting it back may destroy the slot, and dropping this handle the pool.
  const Ref<Pool> pool = std::move(pool_);
  pool->put_back(*this);
}

}  // namespace tensorbus::detail
