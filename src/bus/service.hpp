#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>

#include "memory/process.hpp"

namespace tensorbus::detail {

/// The process's one thread for all that is not a hand-off: peers that come and go, and upkeep.
class Service {
 public:
  class Client {
   public:
    /// Something changed on `fd`, which may have been closed or reused since. It is told once.
    virtual void attend(int fd) noexcept = 0;
    /// About once a second.
    virtual void tick() noexcept = 0;

   protected:
    ~Client() = default;
  };
  using Key = std::uint32_t;

  static Service& instance() { return per_process<Service>(); }

  /// Serves `client` for as long as it lives.
  Key add(std::weak_ptr<Client> client);
  /// Until the descriptor is closed. `events` are epoll's.
  void watch(Key client, const Descriptor& descriptor, std::uint32_t events);

 private:
  void run();
  void tick_all();

  std::mutex mutex_;
  std::map<Key, std::weak_ptr<Client>> clients_;
  Key last_key_ = 0;
  Descriptor epoll_;
};

}  // namespace tensorbus::detail
