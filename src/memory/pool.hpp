#pragma once

#include <cstddef>
#include <list>
#include <memory>
#include <mutex>
#include <vector>

#include "memory/backend.hpp"
#include "memory/tracked_storage.hpp"

namespace tensorbus::detail {

class Slot;

/// Carves slots from segments, in size classes, and never holds more than its limit. It lives as
/// long as any of its slots is in use.
class Pool final : public Counted {
 public:
  Pool(Device device, std::size_t limit);
  ~Pool() override;

  /// The most recently freed slot that fits, since that is likeliest to be cached; else a new one.
  /// Null if that would pass the limit.
  Ref<Slot> try_acquire(std::size_t bytes);
  /// What a tensor of `bytes` takes of a pool.
  static std::size_t slot_bytes(std::size_t bytes);
  /// Whether `bytes` would fit if nothing else were in use.
  bool could_ever_hold(std::size_t bytes) const;

  /// Call it about once a second: gives back segments that have gone unused for a few calls.
  void trim();
  /// From now on, keeps nothing that is not in use.
  void wind_down();

  Device device() const { return device_; }
  std::size_t limit() const { return limit_; }
  std::size_t reserved_bytes() const;

 private:
  friend class Slot;
  struct Slab;

  Slot* pop_free(std::size_t size_class);
  bool grow(std::size_t size_class, std::list<Slab>& retired);
  template <class Wanted>
  void retire_idle(std::list<Slab>& retired, Wanted wanted);
  void put_back(Slot& slot) noexcept;

  const Device device_;
  const Backend& backend_;
  const std::size_t granularity_;
  const std::size_t limit_;

  mutable std::mutex mutex_;
  std::list<Slab> slabs_;
  std::vector<std::vector<Slot*>> free_;  // By size class; the most recently freed is last.
  std::size_t reserved_ = 0;
  const Slab* last_used_ = nullptr;
  bool winding_down_ = false;
};

/// Trims the pools behind `allocate`, at most once a second.
void trim_process_pools();

/// Room for one tensor.
class Slot final : public TrackedStorage {
 public:
  std::byte* data() const { return data_; }
  const std::shared_ptr<Segment>& segment() const;

  const std::shared_ptr<Segment>* segment_at(const void* pointer) const override;
  bool is_publishable() const override { return !is_inherited(); }

 private:
  friend class Pool;
  void recycle() noexcept override;

  Pool::Slab* slab_ = nullptr;
  std::byte* data_ = nullptr;
  Ref<Pool> pool_;  // Only while in use, or it would keep its own owner alive.
};

}  // namespace tensorbus::detail
