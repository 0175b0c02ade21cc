#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>
#include <vector>

#include "bus/control.hpp"
#include "bus/folder.hpp"
#include "bus/service.hpp"

namespace tensorbus::detail {

/// What publishers and subscribers have in common: a socket in the bus's folder, and its callers.
///
/// Each lists itself first and looks for the other kind second, so of any two, at least one sees
/// the other. Protected functions are called with `mutex_` held.
class Endpoint : public Service::Client, public std::enable_shared_from_this<Endpoint> {
 public:
  Endpoint(const Endpoint&) = delete;
  Endpoint& operator=(const Endpoint&) = delete;
  virtual ~Endpoint() = default;

  const std::string& topic() const { return name_.topic; }
  bool is_inherited() const { return origin_.is_inherited(); }
  bool closed() const;

  void attend(int fd) noexcept final;
  void tick() noexcept final;

 protected:
  explicit Endpoint(PeerName name);

  /// Puts the socket into the folder, and returns the live peers of the other kind. Throws `Error`
  /// if one speaks another protocol version: the newcomer is told, and those that run go on.
  std::vector<Folder::Listed> join(const Folder& folder);
  void leave();
  /// Deals with everyone who has called. Throws `Error` at the descriptor limit, and loses nobody.
  void answer_callers();
  /// The same, for a caller that has other business: a failure is retried at the next tick.
  void catch_up_with_callers() noexcept;
  void watch(const Descriptor& descriptor, std::uint32_t events) const;
  void check_open() const {
    if (closed_) fail_closed();
  }
  /// "the publisher of 'camera/left'"
  std::string title() const;

  /// The first packet of a connection. To keep the connection, move from `socket`.
  virtual void on_call(Descriptor& socket, const Control& control, Packet& packet) = 0;
  /// Returns whether `fd` is one of a link's.
  virtual bool on_link_event(int fd) = 0;
  virtual void on_tick() = 0;
  /// Peers may have been missed, because the folder was deleted or something failed.
  virtual void find_missed_peers(const Folder& folder) = 0;
  /// Something failed on the service thread, where there is no caller to tell.
  virtual void on_problem(const std::string& problem) = 0;
  virtual std::string status() = 0;

  const PeerName name_;
  const BusAddress address_;
  mutable std::mutex mutex_;
  bool closed_ = false;

 private:
  [[noreturn]] void fail_closed() const;
  void listen(const Folder& folder);
  void keep_reserve();
  void accept_callers();
  void hear(int fd);
  template <class Work>
  void report_failure_of(Work work) noexcept;

  const Origin origin_;
  const std::string socket_path_;
  Service::Key key_ = 0;
  Descriptor listener_;
  Descriptor reserve_;  // Given up at the descriptor limit, to tell a new subscriber why it fails.
  std::unordered_map<int, Descriptor> callers_;  // Accepted, but not heard yet.
  bool has_unfinished_work_ = false;
};

/// The core behind a public handle. Throws `Error` if the handle cannot be used in this process.
template <class Core>
Core& usable(const std::shared_ptr<Core>& core) {
  if (!core) fail<ClosedError>("this handle has been moved from");
  if (core->is_inherited()) {
    fail<Error>("this handle to ", quote(core->topic()), " was made before fork(), and belongs to ",
                "the parent process; make a new one in the child");
  }
  return *core;
}

/// Closes the core, if it is this process's. An inherited one is never destroyed.
template <class Core>
void let_go(std::shared_ptr<Core>& core) noexcept {
  if (!core) return;
  if (core->is_inherited()) {
    const NoFork no_fork;
    per_process<std::vector<std::shared_ptr<Endpoint>>>().push_back(std::move(core));
    return;
  }
  core->close();
  core.reset();
}

}  // namespace tensorbus::detail
