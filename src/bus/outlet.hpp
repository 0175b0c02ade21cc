#pragma once

#include <map>
#include <memory>
#include <vector>

#include "bus/channel.hpp"
#include "bus/control.hpp"
#include "bus/folder.hpp"
#include "bus/ring.hpp"
#include "tensorbus/topics.hpp"

namespace tensorbus::detail {

/// A publisher's link to one subscriber, and the only record of what that subscriber holds.
/// Destroying it frees all of that, so it must last until the socket hangs up.
class Outlet {
 public:
  /// Sends the hello, and does not wait for an answer. Throws `Error`.
  Outlet(const PeerName& subscriber, Folder::Connection connection, Hello hello);

  std::uint64_t subscriber_id() const { return subscriber_id_; }
  const Descriptor& socket() const { return socket_; }
  const Descriptor& bell() const { return bell_; }
  bool wants_host_copy() const { return wants_host_copy_; }
  bool is_lossless() const { return lossless_; }
  bool has_answered() const { return ring_.reader_state() != ReaderState::invited; }
  /// False once the subscriber has closed, though it may still hold messages.
  bool is_subscribed() const { return ring_.reader_state() != ReaderState::left; }
  /// The proof that the subscriber holds nothing any more.
  bool has_hung_up() const;

  /// Whether one more message can be offered without loss.
  bool has_room() const;
  void request_wakeup() { ring_.request_wakeup(); }

  /// Queues a message, or keeps it until it is complete. Null stands for one that could not be
  /// made.
  void offer(Parcel* parcel);
  /// Queues what has become complete.
  void flush();
  /// Frees what the subscriber has released.
  void collect();
  /// Adds the waiting messages that the delivery allows to be dropped.
  void list_droppable(std::vector<const Parcel*>& parcels) const;
  /// Drops one of those, unless the reader takes it first.
  void drop(const Parcel* parcel);
  /// Lets the subscriber unmap the segments that have gone.
  void retire_segments();
  /// Tells the subscriber that no more will come, once the backlog has been queued.
  void finish();

  bool holds_memory() const;
  HolderInfo holder() const;

 private:
  bool announce_segments(const Parcel& parcel);
  bool is_far_behind();
  void drop_waiting(std::size_t ahead);
  bool try_queue(Parcel& parcel);
  void release(Ticket ticket);

  const std::uint64_t subscriber_id_;
  const pid_t pid_;
  const bool lossless_;
  const bool wants_host_copy_;
  const bool is_local_;
  // A reader in this process waits on the GPU, by an event, so it need not wait for completion.
  const bool takes_unfinished_;
  const std::size_t pool_limit_;
  std::size_t unread_segment_bytes_ = 0;
  bool finishing_ = false;

  Descriptor socket_;
  Descriptor bell_;
  std::shared_ptr<Channel> channel_;
  RingWriter ring_;
  std::vector<Ticket> free_tickets_;
  std::vector<Ref<Parcel>> backlog_;
  std::map<std::uint64_t, std::weak_ptr<Segment>> announced_;
};

}  // namespace tensorbus::detail
