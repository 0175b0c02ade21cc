#include "bus/outlet.hpp"

#include <linux/sockios.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <numeric>

#include "bus/status.hpp"

namespace tensorbus::detail {

Outlet::Outlet(const PeerName& subscriber, Folder::Connection connection, Hello hello)
    : subscriber_id_(subscriber.id),
      pid_(connection.pid),
      lossless_(subscriber.delivery == Delivery::lossless),
      wants_host_copy_(hello.copied != 0),
      is_local_(connection.pid == getpid() && LocalChannels::instance().made(subscriber.id)),
      takes_unfinished_(is_local_ && hello.device != host_id),
      pool_limit_(hello.pool_limit),
      socket_(std::move(connection.socket)),
      channel_(std::make_shared<Channel>(
          Channel{SharedFile::create("tensorbus-ring", subscriber.ring.bytes(),
                                     SharedFile::Writers::everyone),
                  std::vector<Ref<Parcel>>(subscriber.ring.tickets())})),
      ring_(channel_->ring.data(), subscriber.ring),
      free_tickets_(subscriber.ring.tickets()) {
  std::iota(free_tickets_.rbegin(), free_tickets_.rend(), 0);
  auto [our_end, their_end] = open_socket_pair();
  bell_ = std::move(our_end);
  hello.is_local = is_local_;
  if (is_local_) LocalChannels::instance().offer(hello.publisher_id, subscriber_id_, channel_);
  // If the subscriber has gone already, the hang-up is seen like any other.
  if (send_packet(socket_, write_control(hello),
                  {their_end.get(), channel_->ring.descriptor().get()}) == Transfer::not_yet) {
    throw Error("cannot greet a subscriber: the system is out of memory for sockets");
  }
  channel_->ring.close_descriptor();
}

bool Outlet::has_hung_up() const {
  // A subscriber neither writes here nor shuts down one direction, so this can only be its close.
  pollfd state{socket_.get(), POLLRDHUP, 0};
  return poll(&state, 1, 0) > 0 && (state.revents & POLLRDHUP);
}

bool Outlet::has_room() const {
  return !lossless_ || ring_.has_room(backlog_.size()) || !is_subscribed();
}

void Outlet::offer(Parcel* parcel) {
  if (!is_subscribed()) return;
  ring_.count_offered();
  if (!parcel) return ring_.count_skipped();
  if (!backlog_.empty() || !try_queue(*parcel)) backlog_.emplace_back(parcel);
}

void Outlet::flush() {
  auto next = backlog_.begin();
  while (next != backlog_.end() && (!is_subscribed() || try_queue(**next))) ++next;
  backlog_.erase(backlog_.begin(), next);
  if (finishing_ && backlog_.empty()) shutdown(socket_.get(), SHUT_WR);
}

// Returns false if the message must stay in the backlog.
bool Outlet::try_queue(Parcel& parcel) {
  if (parcel.stage == Parcel::Stage::in_flight && !takes_unfinished_) return false;
  if (parcel.stage == Parcel::Stage::failed) {
    ring_.count_skipped();
    return true;
  }
  const bool is_mappable = announce_segments(parcel);
  if (is_mappable && !lossless_) drop_waiting(0);
  // A reader within its quota always leaves a ticket.
  if (free_tickets_.empty()) collect();
  if (!is_mappable || free_tickets_.empty()) {
    if (!lossless_) ring_.count_skipped();
    return !lossless_;
  }
  const Ticket ticket = free_tickets_.back();
  free_tickets_.pop_back();
  channel_->parcels[ticket] = Ref(&parcel);
  if (ring_.push(ticket, parcel.sent_ns, parcel.envelope)) ring_bell(bell_);
  return true;
}

// A descriptor that waits in the socket of a stopped reader keeps its segment alive, whatever the
// pool has done with it since.
bool Outlet::is_far_behind() {
  int unread = 0;
  if (ioctl(socket_.get(), SIOCOUTQ, &unread) == 0 && unread <= 1) unread_segment_bytes_ = 0;
  return unread_segment_bytes_ > pool_limit_;
}

bool Outlet::announce_segments(const Parcel& parcel) {
  if (is_local_) return true;
  for (const auto& segment : parcel.segments) {
    if (announced_.contains(segment->id())) continue;
    retire_segments();
    if (is_far_behind()) return false;
    try {
      const SegmentAdded added{segment->id(), segment->size()};
      if (send_packet(socket_, write_control(added), {segment->descriptor()}) != Transfer::done) {
        return false;
      }
    } catch (const Error&) {
      // Too many descriptors wait in the sockets of stopped readers: it is as if this one were
      // full.
      return false;
    }
    announced_.emplace(segment->id(), segment);
    unread_segment_bytes_ += segment->size();
  }
  return true;
}

void Outlet::retire_segments() {
  std::erase_if(announced_, [&](const auto& entry) {
    return entry.second.expired() &&
           send_packet(socket_, write_control(SegmentRetired{entry.first})) != Transfer::not_yet;
  });
}

// A reader that returns a wrong ticket can only give up a message of its own too early.
void Outlet::release(Ticket ticket) {
  if (ticket >= channel_->parcels.size() || !channel_->parcels[ticket]) return;
  channel_->parcels[ticket] = {};
  free_tickets_.push_back(ticket);
}

void Outlet::collect() {
  ring_.prefetch();
  for (std::size_t most = channel_->parcels.size(); most > 0; --most) {
    const auto ticket = ring_.pop_returned();
    if (!ticket) break;
    release(*ticket);
  }
  if (is_subscribed()) return;
  backlog_.clear();
  for (std::size_t ahead = 0; ahead < ring_.depth(); ++ahead) drop_waiting(ahead);
}

void Outlet::drop_waiting(std::size_t ahead) {
  if (const auto ticket = ring_.drop(ahead)) release(*ticket);
}

void Outlet::list_droppable(std::vector<const Parcel*>& parcels) const {
  for (std::size_t ahead = 0; ahead < ring_.depth() && !lossless_; ++ahead) {
    const auto ticket = ring_.waiting(ahead);
    if (ticket && channel_->parcels[*ticket]) parcels.push_back(channel_->parcels[*ticket].get());
  }
}

void Outlet::drop(const Parcel* parcel) {
  for (std::size_t ahead = 0; ahead < ring_.depth() && !lossless_; ++ahead) {
    const auto ticket = ring_.waiting(ahead);
    if (ticket && channel_->parcels[*ticket].get() == parcel) return drop_waiting(ahead);
  }
}

void Outlet::finish() {
  finishing_ = true;
  flush();
}

bool Outlet::holds_memory() const {
  return free_tickets_.size() < channel_->parcels.size() || !backlog_.empty();
}

HolderInfo Outlet::holder() const {
  const std::size_t out = channel_->parcels.size() - free_tickets_.size();
  const std::size_t queued = std::min(ring_.queued(), out);
  HolderInfo holder{subscriber_id_, describe_process(pid_), queued + backlog_.size(), out - queued};
  for (const auto& parcel : channel_->parcels) holder.bytes += parcel ? parcel->bytes() : 0;
  for (const auto& parcel : backlog_) holder.bytes += parcel->bytes();
  return holder;
}

}  // namespace tensorbus::detail
