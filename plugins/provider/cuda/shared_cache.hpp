#pragma once

#include <map>
#include <memory>
#include <mutex>

namespace tensorbus::provider::cuda {

/// Lets plans share what is costly to make, for as long as one of them holds it.
template <class Key, class T>
class SharedCache {
 public:
  template <class Make>
  std::shared_ptr<const T> get(const Key& key, Make make) {
    const std::lock_guard lock(mutex_);
    if (const auto found = entries_.find(key); found != entries_.end()) {
      if (auto value = found->second.lock()) return value;
    }
    std::erase_if(entries_, [](const auto& entry) { return entry.second.expired(); });
    auto value = std::make_shared<const T>(make());
    entries_[key] = value;
    return value;
  }

  bool contains(const Key& key) {
    const std::lock_guard lock(mutex_);
    const auto found = entries_.find(key);
    return found != entries_.end() && !found->second.expired();
  }

 private:
  std::mutex mutex_;
  std::map<Key, std::weak_ptr<const T>> entries_;
};

}  // namespace tensorbus::provider::cuda
