#include "bus/service.hpp"

#include <sys/epoll.h>

#include <array>
#include <chrono>
#include <vector>

#include "memory/pool.hpp"

namespace tensorbus::detail {

Service::Key Service::add(std::weak_ptr<Client> client) {
  const std::lock_guard lock(mutex_);
  if (!epoll_) {
    epoll_ = Descriptor::open([] { return epoll_create1(EPOLL_CLOEXEC); });
    if (!epoll_) fail_system("create an epoll instance");
    try {
      start_thread("tensorbus", [this] { run(); });
    } catch (...) {
      epoll_ = {};
      throw;
    }
  }
  clients_[++last_key_] = std::move(client);
  return last_key_;
}

void Service::watch(Key client, const Descriptor& descriptor, std::uint32_t events) {
  // Edge-triggered, so that what cannot be dealt with now does not spin; a tick takes it up again.
  epoll_event event{events | EPOLLET, {.u64 = std::uint64_t{client} << 32 | descriptor.get()}};
  if (epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, descriptor.get(), &event) != 0 && errno != EEXIST) {
    fail_system("watch a socket");
  }
}

void Service::tick_all() {
  std::vector<std::weak_ptr<Client>> living;
  {
    const std::lock_guard lock(mutex_);
    std::erase_if(clients_, [](const auto& entry) { return entry.second.expired(); });
    for (const auto& [key, client] : clients_) living.push_back(client);
  }
  for (const auto& weak : living) {
    if (const auto client = weak.lock()) client->tick();
  }
}

void Service::run() {
  using namespace std::chrono;
  auto next_tick = steady_clock::now() + 1s;
  std::array<epoll_event, 64> events{};
  while (true) {
    const auto left = ceil<milliseconds>(next_tick - steady_clock::now());
    const int count = epoll_wait(epoll_.get(), events.data(), events.size(),
                                 static_cast<int>(std::max(left, 0ms).count()));
    for (int i = 0; i < count; ++i) {
      const std::uint64_t tag = events[i].data.u64;
      std::shared_ptr<Client> client;
      {
        const std::lock_guard lock(mutex_);
        const auto found = clients_.find(static_cast<Key>(tag >> 32));
        if (found != clients_.end()) client = found->second.lock();
      }
      if (client) client->attend(static_cast<int>(tag & INT32_MAX));
    }
    if (steady_clock::now() >= next_tick) {
      tick_all();
      trim_process_pools();
      next_tick = steady_clock::now() + 1s;
    }
  }
}

}  // namespace tensorbus::detail
