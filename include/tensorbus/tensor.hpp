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

 protected:
  void set_frozen(bool frozen) noexcept { frozen_.store(frozen, std::memory_order_relaxed); }

 private:
  friend class TrackedStorage;
  /// Non-null for memory that tensorbus mapped, and whose use on streams it therefore tracks.
  virtual TrackedStorage* tracked() noexcept { return nullptr; }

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

  // NOLINTBEGIN(bugprone-derived-method-shadowing-base-method): a view has no vtable.
  /// As in `TensorView`, and also true once the memory has been published.
  bool readonly() const { return TensorView::readonly() || (storage_ && storage_->frozen()); }
  void* mutable_data() const;

  // As in `TensorView`, and each result owns a share too.
  Tensor slice(std::size_t axis, std::int64_t begin, std::int64_t end,
               std::int64_t step = 1) const {
    return share(TensorView::slice(axis, begin, end, step));
  }
  Tensor select(std::size_t axis, std::int64_t index) const {
    return share(TensorView::select(axis, index));
  }
  Tensor permute(const Dims& axes) const { return share(TensorView::permute(axes)); }
  Tensor reshape(const Dims& shape) const { return share(TensorView::reshape(shape)); }
  Tensor broadcast_to(const Dims& shape) const { return share(TensorView::broadcast_to(shape)); }
  Tensor reinterpret(DType dtype) const { return share(TensorView::reinterpret(dtype)); }
  Tensor as_strided(const Dims& shape, const Dims& strides, std::int64_t offset = 0) const {
    return share(TensorView::as_strided(shape, strides, offset));
  }
  // NOLINTEND(bugprone-derived-method-shadowing-base-method)

 private:
  Tensor share(const TensorView& view) const { return Tensor(view, storage_); }

  Ref<Storage> storage_;
};

}  // namespace tensorbus
