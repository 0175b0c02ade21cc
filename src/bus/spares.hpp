#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <vector>

namespace tensorbus::detail {

/// Objects that wait to be used again, so that the steady state allocates nothing.
template <class T>
class Spares {
 public:
  ~Spares() { delete latest_.load(); }

  T* take() {
    return take([] { return new T; });
  }
  /// Calls `make` if there is none.
  template <class Make>
  T* take(Make make) {
    if (T* object = latest_.exchange(nullptr)) return object;
    const std::lock_guard lock(mutex_);
    if (earlier_.empty()) return make();
    T* object = earlier_.back().release();
    earlier_.pop_back();
    return object;
  }
  void put_back(T* object) {
    T* displaced = latest_.exchange(object);
    if (!displaced) return;
    const std::lock_guard lock(mutex_);
    earlier_.emplace_back(displaced);
  }

 private:
  // Mostly one comes back for each that is taken, and then the lock is not needed. Sequentially
  // consistent, which carries the object from one thread to the next.
  std::atomic<T*> latest_{nullptr};
  std::mutex mutex_;
  std::vector<std::unique_ptr<T>> earlier_;
};

}  // namespace tensorbus::detail
