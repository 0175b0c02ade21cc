#pragma once

#include <atomic>
#include <utility>

#include "tensorbus/export.hpp"
#include "tensorbus/ref.hpp"
#include "tensorbus/view.hpp"

namespace tensorbus {

class TrackedStorage;

/// Whatever keeps a tensor's memory alive.
class TENSORBUS_API Storage : public Counted {
 public:
  /// Published memory is frozen: no tensor over it grants write access any more.
  // Relaxed: this guards against a mistake, and passes no data between threads.
  bool frozen() const noexcept { return frozen_.load(std::memory_order_relaxed); }

  /// Non-null for memory that tensorbus mapped, and whose use on streams it therefore tracks.
  virtual TrackedStorage* tracked() noexcept { return nullptr; }

 protected:
  void set_frozen(bool frozen) noexcept { frozen_.store(frozen, std::memory_order_relaxed); }

 private:
  std::atomic<bool> frozen_{false};
};

/// Storage that lives as long as needed by holding `owner`: a vector, a smart pointer, anything.
template <class Owner>
Ref<Storage> keep_alive(Owner owner) {
  struct Holder final : Storage {
    explicit Holder(Owner&& held) : value(std::move(held)) {}
    Owner value;
  };
  return make_ref<Holder>(std::move(owner));
}

/// A view that owns a share of its memory. Copies of it are further shares, not copies of the data.
class TENSORBUS_API Tensor : public TensorView {
 public:
  Tensor() = default;
  /// Without a storage, the caller keeps the memory alive.
  explicit Tensor(const TensorView& view, Ref<Storage> storage = {})
      : TensorView(view), storage_(std::move(storage)) {
    if (readonly()) make_readonly();
  }

  const Ref<Storage>& storage() const { return storage_; }

  /// As in `TensorView`, and also true once the memory has been published.
  bool readonly() const { return TensorView::readonly() || (storage_ && storage_->frozen()); }
  void* mutable_data() const;

 private:
  Ref<Storage> storage_;
};

}  // namespace tensorbus
