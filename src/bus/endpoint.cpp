#include "bus/endpoint.hpp"

#include <poll.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include <set>

namespace tensorbus::detail {
namespace {

// Whatever is killed is started again, so one sweep for each process keeps files from piling up.
void sweep_once(const Folder& folder, const BusAddress& address) {
  {
    const NoFork no_fork;
    if (!per_process<std::set<std::string>>().insert(address.path()).second) return;
  }
  folder.sweep();
}

}  // namespace

Endpoint::Endpoint(PeerName name)
    : name_(std::move(name)),
      address_(BusAddress::from_environment()),
      socket_path_(address_.path() + "/" + name_.file_name()) {}

bool Endpoint::closed() const {
  if (is_inherited()) return true;
  const std::lock_guard lock(mutex_);
  return closed_;
}

std::string Endpoint::title() const {
  return concat(name_.role == Role::publisher ? "the publisher of " : "the subscriber to ",
                quote(topic()));
}

void Endpoint::fail_closed() const { fail<ClosedError>(title(), " is closed"); }

void Endpoint::watch(const Descriptor& descriptor, std::uint32_t events) const {
  Service::instance().watch(key_, descriptor, events);
}

void Endpoint::keep_reserve() {
  if (reserve_ || !listener_ || name_.role != Role::publisher) return;
  reserve_ = Descriptor::open([] { return eventfd(0, EFD_CLOEXEC); });
}

void Endpoint::listen(const Folder& folder) {
  listener_ = folder.listen(name_.file_name());
  watch(listener_, EPOLLIN);
  keep_reserve();
}

std::vector<Folder::Listed> Endpoint::join(const Folder& folder) {
  sweep_once(folder, address_);
  key_ = Service::instance().add(weak_from_this());
  listen(folder);
  std::vector<Folder::Listed> peers;
  for (Folder::Listed& peer : folder.list(topic())) {
    if (peer.name.role == name_.role) continue;
    if (peer.name.version == protocol_version) {
      peers.push_back(std::move(peer));
    } else if (const auto other = folder.connect(peer.file_name); other.is_alive) {
      fail<Error>("process ", other.pid, " uses the topic ", quote(topic()),
                  " with protocol version ", peer.name.version, ", and this tensorbus has version ",
                  protocol_version, "; run the same release on both sides");
    }
  }
  return peers;
}

void Endpoint::leave() {
  closed_ = true;
  if (listener_) unlink(socket_path_.c_str());
  listener_ = {};
  reserve_ = {};
  callers_.clear();
}

void Endpoint::accept_callers() {
  while (listener_) {
    auto socket = Descriptor::open(
        [&] { return accept4(listener_.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC); });
    if (!socket) {
      if (errno == EAGAIN) return;
      if (errno == ECONNABORTED) continue;
      // The limit is checked before the queue, so it may be that nobody has called.
      const int cause = errno;
      pollfd waiting{listener_.get(), POLLIN, 0};
      if (poll(&waiting, 1, 0) == 0) return;
      if (std::exchange(reserve_, {})) continue;
      errno = cause;
      fail_system("accept a peer");
    }
    if (!address_.admits(peer_of(socket))) continue;
    const int fd = socket.get();
    watch(callers_[fd] = std::move(socket), EPOLLIN | EPOLLRDHUP);
    hear(fd);
  }
}

void Endpoint::hear(int fd) {
  const auto caller = callers_.find(fd);
  if (caller == callers_.end()) return;
  Descriptor socket;
  try {
    Packet packet;
    const Transfer outcome = receive_packet(caller->second, packet);
    if (outcome == Transfer::not_yet) return;
    socket = std::move(callers_.extract(caller).mapped());
    if (outcome == Transfer::hung_up) return;
    const Control control = read_control(packet.bytes);
    if (std::holds_alternative<StatusRequest>(control)) {
      send_packet(socket, status());
    } else {
      on_call(socket, control, packet);
    }
  } catch (const Malformed& error) {
    callers_.erase(fd);
    on_problem(concat("a peer was turned away: ", error.what()));
  }
}

void Endpoint::answer_callers() {
  std::vector<int> waiting;
  waiting.reserve(callers_.size());
  for (const auto& [fd, socket] : callers_) waiting.push_back(fd);
  for (const int fd : waiting) hear(fd);
  accept_callers();
}

template <class Work>
void Endpoint::report_failure_of(Work work) noexcept {
  try {
    work();
  } catch (const std::exception& error) {
    has_unfinished_work_ = true;
    on_problem(error.what());
  }
}

void Endpoint::catch_up_with_callers() noexcept {
  report_failure_of([&] { answer_callers(); });
}

void Endpoint::attend(int fd) noexcept {
  const std::lock_guard lock(mutex_);
  report_failure_of([&] {
    if (fd == listener_.get()) {
      accept_callers();
    } else if (!on_link_event(fd)) {
      hear(fd);
    }
  });
  keep_reserve();
}

void Endpoint::tick() noexcept {
  // Looked for by the clock, not with inotify: a user has only 128 instances of that, and putting
  // the file back at once would make the `rm -r` that removed it fail.
  const bool is_listed = access(socket_path_.c_str(), F_OK) == 0;
  const std::lock_guard lock(mutex_);
  report_failure_of([&] { on_tick(); });
  if (!listener_ || (is_listed && !has_unfinished_work_)) return;
  has_unfinished_work_ = false;
  report_failure_of([&] {
    answer_callers();
    const Folder folder(address_);
    if (access(socket_path_.c_str(), F_OK) != 0) listen(folder);
    find_missed_peers(folder);
  });
}

}  // namespace tensorbus::detail
