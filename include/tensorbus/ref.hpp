#pragma once

#include <atomic>
#include <cstdint>
#include <utility>

#include "tensorbus/export.hpp"

namespace tensorbus {

/// An object that counts its own handles. Unlike `std::shared_ptr` it needs no control block, so a
/// recycled message costs no allocation.
class TENSORBUS_API Counted {
 public:
  Counted() = default;
  Counted(const Counted&) = delete;
  Counted& operator=(const Counted&) = delete;
  virtual ~Counted() = default;

  // No other thread can reach an object by its first handle or its last, so those two need no
  // locked instruction.

  // Relaxed: the caller already has a handle, or the object to itself; there is nothing to order.
  void retain() noexcept {
    if (handle_count() == 0) return handles_.store(1, std::memory_order_relaxed);
    handles_.fetch_add(1, std::memory_order_relaxed);
  }
  // Acquire and release: every handle's use of the object comes before its disposal.
  void release() noexcept {
    if (handles_.load(std::memory_order_acquire) == 1) {
      handles_.store(0, std::memory_order_relaxed);
    } else if (handles_.fetch_sub(1, std::memory_order_acq_rel) != 1) {
      return;
    }
    dispose();
  }

  /// Exact only while no other thread can add or drop a handle.
  std::uint32_t handle_count() const noexcept { return handles_.load(std::memory_order_relaxed); }

 protected:
  /// Called when the last handle has gone, on whichever thread dropped it.
  virtual void dispose() noexcept { delete this; }

 private:
  std::atomic<std::uint32_t> handles_{0};
};

/// A shared handle to a `Counted`.
template <class T>
class Ref {
 public:
  Ref() = default;
  explicit Ref(T* object) noexcept : object_(object) {
    if (object_) object_->retain();
  }
  Ref(const Ref& other) noexcept : Ref(other.object_) {}
  Ref(Ref&& other) noexcept : object_(other.detach()) {}
  template <class Derived>
  Ref(Ref<Derived> other) noexcept : object_(other.detach()) {}
  Ref& operator=(Ref other) noexcept {
    std::swap(object_, other.object_);
    return *this;
  }
  ~Ref() {
    if (object_) object_->release();
  }

  T* get() const noexcept { return object_; }
  T* operator->() const noexcept { return object_; }
  T& operator*() const noexcept { return *object_; }
  explicit operator bool() const noexcept { return object_ != nullptr; }

  /// Gives up the handle without releasing it.
  T* detach() noexcept { return std::exchange(object_, nullptr); }

 private:
  T* object_ = nullptr;
};

template <class T, class... Args>
Ref<T> make_ref(Args&&... args) {
  return Ref<T>(new T(std::forward<Args>(args)...));
}

}  // namespace tensorbus
