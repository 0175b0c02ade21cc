#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <optional>

#include "bus/channel.hpp"
#include "bus/control.hpp"
#include "bus/envelope.hpp"
#include "bus/gauge.hpp"
#include "bus/lease.hpp"
#include "bus/socket.hpp"

namespace tensorbus::detail {

/// Relaxed, unless noted: a count that falls a moment late only delays a take.
using HeldCount = std::atomic<std::size_t>;

/// A subscriber's link to one publisher. Each lease keeps it, and so its socket, open: the
/// publisher takes a hang-up to mean that nothing is held.
///
/// The subscriber's mutex guards all but `new_lease` and `take_back`, which any thread may call.
class Inlet : public std::enable_shared_from_this<Inlet> {
 public:
  /// `packet` is the hello. Throws `Malformed`.
  Inlet(const PeerName& subscriber, Descriptor socket, const Hello& hello, Packet& packet,
        std::shared_ptr<HeldCount> subscriber_held);

  const Descriptor& socket() const { return socket_; }
  const Descriptor& bell() const { return bell_; }
  const Hello& hello() const { return hello_; }
  pid_t pid() const { return pid_; }

  /// Where the messages lie. For a GPU it is unknown until the subscriber has looked it up.
  std::optional<Device> device;

  /// When the oldest waiting message was sent. Throws `Malformed`.
  std::optional<std::int64_t> peek() { return in_hand_ ? in_hand_->sent_ns : ring_.peek(); }
  /// The oldest waiting message, ordered before work on `stream`; null if it was just dropped.
  /// Throws `Error`: at the descriptor limit the message stays, otherwise it counts as dropped.
  Ref<Lease> take(const Stream& stream, std::int64_t& sent_ns);
  /// Drops the oldest waiting message.
  void discard();
  std::size_t queued() const { return ring_.queued() + in_hand_.has_value(); }
  std::uint64_t dropped() const { return ring_.dropped() + discarded_; }

  /// Reads of segments that came and went, and of the publisher's end. Throws `Error`.
  void read_control_packets();
  bool has_unread_control() const { return has_unread_control_; }
  /// Whether the publisher has closed or died. What it queued can still be taken.
  bool has_ended() const { return has_ended_; }

  void set_state(ReaderState state);
  /// For when nothing more will be taken. Returns how many messages were missed in all.
  std::uint64_t leave();
  void request_wakeup();
  void cancel_wakeup() { ring_.cancel_wakeup(); }
  /// See `RingReader`.
  void prepare_to_sleep() { ring_.prepare_to_sleep(); }
  void sleep(Timeout timeout) { ring_.sleep(timeout); }
  void end_sleep() { ring_.end_sleep(); }

  /// Whether the subscriber holds its share of the publisher's memory. Any thread may ask.
  bool is_at_quota() const;
  std::size_t held_bytes() const { return held_bytes_.level(); }

  Ref<Lease> new_lease();
  void take_back(Lease* lease) noexcept;

 private:
  struct Announced {
    std::size_t size = 0;
    Descriptor descriptor;  // Until it is mapped.
    std::shared_ptr<Segment> segment;
  };

  bool take_in_hand();
  bool knows_all_segments() const;
  const std::shared_ptr<Segment>& mapped(Announced& announced);
  void unpack(Lease& lease, const Stream& stream);

  Descriptor socket_;
  Descriptor bell_;
  const Hello hello_;
  const pid_t pid_;
  const bool is_local_;
  const bool is_lossless_;
  const std::shared_ptr<Channel> channel_;
  RingReader ring_;

  std::optional<RingReader::Taken> in_hand_;  // Taken from the ring, and not yet handed out.
  Envelope envelope_;
  std::map<std::uint64_t, Announced> segments_;
  std::uint64_t discarded_ = 0;
  unsigned wakeup_requests_ = 0;
  bool has_unread_control_ = false;
  bool has_ended_ = false;

  std::mutex return_mutex_;
  Spares<Lease> spares_;
  const std::shared_ptr<HeldCount> subscriber_held_;
  Gauge held_;  // Lowered under `return_mutex_`, as is the next.
  Gauge held_bytes_;
  HeldCount last_bytes_{0};
};

}  // namespace tensorbus::detail
