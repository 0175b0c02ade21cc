#pragma once

#include <memory>
#include <mutex>
#include <vector>

namespace tensorbus::detail {

/// Objects that wait to be used again, so that the steady state allocates nothing.
template <class T>
class Spares {
 public:
  T* take() {
    const std::lock_guard lock(mutex_);
    if (spare_.empty()) return new T;
    T* object = spare_.back().release();
    spare_.pop_back();
    return object;
  }
  void put_back(T* object) {
    const std::lock_guard lock(mutex_);
    spare_.emplace_back(object);
  }

 private:
  std::mutex mutex_;
  std::vector<std::unique_ptr<T>> spare_;
};

}  // namespace tensorbus::detail
