#include <sys/epoll.h>

#include <algorithm>
#include <atomic>

#include "bus/bridging.hpp"
#include "bus/publisher_core.hpp"
#include "bus/status.hpp"

namespace tensorbus::detail {
namespace {

using namespace std::chrono_literals;

// A subscriber that is stopped gets the first message all the same. Waiting for its answer only
// lets a `receive` that does not wait find that message.
constexpr auto wait_for_answers = 100ms;
constexpr auto wait_for_gpu_at_close = 10s;

std::atomic<bool> skips_own_subscribers{false};

Ref<Pool> make_pool(Device device, std::optional<std::size_t> limit) {
  // The first use of a GPU takes long enough to matter; let it not be under a lock.
  Stream().on(device).is_capturing();
  const Backend& backend = Backend::of(device);
  if (limit && *limit < backend.granularity(device)) {
    fail<ArgumentError>("memory_limit is ", format_bytes(*limit), ", but memory on ", device,
                        " comes in blocks of ", format_bytes(backend.granularity(device)));
  }
  return make_ref<Pool>(device, limit.value_or(backend.memory_bytes(device) / 4));
}

}  // namespace

void skip_own_subscribers() { skips_own_subscribers = true; }

PublisherCore::PublisherCore(std::string_view topic, const PublisherOptions& options)
    : Endpoint({.role = Role::publisher, .topic = canonical_topic(topic), .id = random_id()}),
      keep_last_(options.keep_last),
      pool_(make_pool(options.device, options.memory_limit)),
      host_pool_(options.device.is_cpu() ? Ref<Pool>()
                                         : make_pool(Device::cpu(), options.memory_limit)) {}

void PublisherCore::start() {
  Lock lock(mutex_);
  const Folder folder(address_);
  for (const Folder::Listed& subscriber : join(folder)) connect_to(folder, subscriber);
  changed_.wait_for(lock, wait_for_answers, [&] {
    return std::all_of(outlets_.begin(), outlets_.end(), [](const auto& outlet) {
      outlet->request_wakeup();
      return outlet->has_answered();
    });
  });
}

void PublisherCore::connect_to(const Folder& folder, const Folder::Listed& subscriber) {
  const PeerName& peer = subscriber.name;
  if (peer.role != Role::subscriber || peer.version != protocol_version) return;
  if (skips_own_subscribers && LocalChannels::instance().made(peer.id)) return;
  for (const auto& outlet : outlets_) {
    if (outlet->subscriber_id() == peer.id) return;
  }
  Folder::Connection connection = folder.connect(subscriber.file_name);
  if (!connection.socket) {
    has_missed_peer_ |= connection.is_alive;
    return;
  }

  const DeviceId ours = Backend::of(device()).id(device());
  const bool copied = host_pool_ && peer.device != 0 && peer.device != ours;
  const Hello hello{.publisher_id = name_.id,
                    .device = copied ? host_id : ours,
                    .copied = copied,
                    .pool_limit = (copied ? host_pool_ : pool_)->limit()};
  auto outlet = std::make_unique<Outlet>(peer, std::move(connection), hello);
  watch(outlet->socket(), EPOLLRDHUP | EPOLLOUT);
  watch(outlet->bell(), EPOLLIN);
  if (kept_) outlet->offer((copied ? kept_host_copy() : kept_).get());
  outlets_.push_back(std::move(outlet));
  peer_problem_.clear();
  changed_.notify_all();
}

void PublisherCore::find_missed_peers(const Folder& folder) {
  for (const Folder::Listed& peer : folder.list(topic())) connect_to(folder, peer);
}

void PublisherCore::on_call(Descriptor& socket, const Control& control, Packet& /*packet*/) {
  const auto* introduction = std::get_if<Introduction>(&control);
  if (!introduction) throw Malformed("it took a publisher for a subscriber");
  try {
    const Folder folder(address_);
    for (const Folder::Listed& peer : folder.list(topic())) {
      if (peer.name.id == introduction->subscriber_id) connect_to(folder, peer);
    }
  } catch (const Error& error) {
    send_packet(socket, write_refusal(error.what()));
    throw;
  }
  send_packet(socket, write_refusal({}));
}

bool PublisherCore::on_link_event(int fd) {
  const auto found = std::find_if(outlets_.begin(), outlets_.end(), [&](const auto& outlet) {
    return outlet->socket().get() == fd || outlet->bell().get() == fd;
  });
  if (found == outlets_.end()) return false;
  Outlet& outlet = **found;
  if (fd == outlet.bell().get()) {
    drain_bell(outlet.bell());
  } else if (outlet.has_hung_up()) {
    outlets_.erase(found);
    if (outlets_.empty()) lingering_.reset();
  } else {
    outlet.flush();
  }
  changed_.notify_all();
  return true;
}

void PublisherCore::on_tick() {
  for (const auto& outlet : outlets_) {
    outlet->collect();
    outlet->flush();
  }
  pool_->trim();
  if (host_pool_) host_pool_->trim();
  for (const auto& outlet : outlets_) outlet->retire_segments();
  changed_.notify_all();
  if (std::exchange(has_missed_peer_, false) && !closed_) find_missed_peers(Folder(address_));
}

void PublisherCore::on_problem(const std::string& problem) { peer_problem_ = problem; }

std::size_t PublisherCore::count_subscribed() const {
  if (closed_) return 0;
  return std::count_if(outlets_.begin(), outlets_.end(),
                       [](const auto& outlet) { return outlet->is_subscribed(); });
}

std::size_t PublisherCore::subscriber_count() const {
  const std::lock_guard lock(mutex_);
  return count_subscribed();
}

bool PublisherCore::wait_for_subscribers(std::size_t count, Deadline& deadline) {
  Lock lock(mutex_);
  deadline.wait(changed_, lock,
                [&] { return closed_ || count_subscribed() >= count || !peer_problem_.empty(); });
  check_open();
  if (count_subscribed() >= count) return true;
  if (peer_problem_.empty()) return false;
  fail<Error>(title(), " could not take a subscriber: ", std::exchange(peer_problem_, {}));
}

PublisherStats PublisherCore::current_stats() const {
  PublisherStats stats = stats_;
  stats.pool_bytes = pool_->reserved_bytes() + (host_pool_ ? host_pool_->reserved_bytes() : 0);
  stats.memory_limit = pool_->limit();
  return stats;
}

PublisherStats PublisherCore::stats() const {
  const std::lock_guard lock(mutex_);
  return current_stats();
}

std::string PublisherCore::status() {
  PublisherInfo info;
  info.device = device().name();
  info.keep_last = keep_last_;
  info.stats = current_stats();
  for (const auto& outlet : outlets_) {
    outlet->collect();
    info.holders.push_back(outlet->holder());
  }
  return write_status(info, last_description_);
}

void PublisherCore::close() noexcept {
  Lock lock(mutex_);
  if (closed_) return;
  leave();
  changed_.notify_all();
  // So that a program which closes and exits has delivered everything.
  changed_.wait_for(lock, wait_for_gpu_at_close, [&] { return in_flight_ == 0; });
  kept_ = kept_on_host_ = {};
  for (const auto& outlet : outlets_) {
    outlet->collect();
    outlet->finish();
  }
  pool_->wind_down();
  if (host_pool_) host_pool_->wind_down();
  if (!outlets_.empty()) lingering_ = shared_from_this();
}

}  // namespace tensorbus::detail
