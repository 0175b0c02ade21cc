#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "bus/parcel.hpp"
#include "bus/peer_name.hpp"
#include "memory/shared_file.hpp"

namespace tensorbus::detail {

/// A link's ring, and what its tickets stand for. A reader in another process has only the ring.
struct Channel {
  SharedFile ring;
  std::vector<Ref<Parcel>> parcels;  // By ticket.
};

/// How a link within one process gets its channel, so that both ends share pointers and events.
class LocalChannels {
 public:
  static LocalChannels& instance() { return per_process<LocalChannels>(); }

  /// A subscriber's id starts with its process's token, so that a publisher knows its neighbours.
  std::uint64_t new_subscriber_id() const { return token_ << 32 | random_id() >> 32; }
  bool made(std::uint64_t subscriber_id) const { return subscriber_id >> 32 == token_; }

  void offer(std::uint64_t publisher, std::uint64_t subscriber,
             const std::shared_ptr<Channel>& channel) {
    const std::lock_guard lock(mutex_);
    std::erase_if(offers_, [](const auto& entry) { return entry.second.expired(); });
    offers_[{publisher, subscriber}] = channel;
  }
  std::shared_ptr<Channel> accept(std::uint64_t publisher, std::uint64_t subscriber) {
    const std::lock_guard lock(mutex_);
    const auto found = offers_.extract({publisher, subscriber});
    return found ? found.mapped().lock() : nullptr;
  }

 private:
  const std::uint64_t token_ = random_id() >> 32;
  std::mutex mutex_;
  std::map<std::pair<std::uint64_t, std::uint64_t>, std::weak_ptr<Channel>> offers_;
};

}  // namespace tensorbus::detail
