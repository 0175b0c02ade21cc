#include "bus/inlet.hpp"

#include <algorithm>

namespace tensorbus::detail {
namespace {

constexpr auto relaxed = std::memory_order_relaxed;
constexpr std::size_t most_segments = 65536;
// Rings are not read one by one, which would cost each wake-up a system call. A socket holds some
// hundreds of them.
constexpr unsigned wakeups_between_drains = 32;

std::shared_ptr<Channel> open_channel(const PeerName& subscriber, const Hello& hello,
                                      const Packet& packet, bool is_local) {
  if (packet.descriptors.size() != 2) throw Malformed("its hello lacks the ring");
  if (is_local) {
    if (auto channel = LocalChannels::instance().accept(hello.publisher_id, subscriber.id)) {
      return channel;
    }
    throw Malformed("it claims to be in this process");
  }
  try {
    return std::make_shared<Channel>(Channel{SharedFile::map(
        packet.descriptors[1], subscriber.ring.bytes(), SharedFile::Writers::everyone)});
  } catch (const Error& error) {
    throw Malformed(error.what());
  }
}

}  // namespace

Inlet::Inlet(const PeerName& subscriber, Descriptor socket, const Hello& hello, Packet& packet,
             std::shared_ptr<HeldCount> subscriber_held)
    : socket_(std::move(socket)),
      hello_(hello),
      pid_(peer_of(socket_).pid),
      is_local_(hello.is_local != 0),
      is_lossless_(subscriber.delivery == Delivery::lossless),
      channel_(open_channel(subscriber, hello, packet, is_local_)),
      ring_(channel_->ring.data(), subscriber.ring),
      subscriber_held_(std::move(subscriber_held)) {
  bell_ = std::move(packet.descriptors[0]);
  if (hello.device == host_id) device = Device::cpu();
}

void Inlet::read_control_packets() {
  has_unread_control_ = true;
  Packet packet;
  while (!has_ended_) {
    const Transfer outcome = receive_packet(socket_, packet);
    has_ended_ = outcome == Transfer::hung_up;
    if (outcome != Transfer::done) break;
    const Control control = read_control(packet.bytes);
    if (const auto* retired = std::get_if<SegmentRetired>(&control)) {
      segments_.erase(retired->id);
      continue;
    }
    const auto* added = std::get_if<SegmentAdded>(&control);
    if (!added || packet.descriptors.size() != 1 || segments_.size() >= most_segments) {
      throw Malformed("it sent a packet that has no place on a link");
    }
    Announced& announced = segments_[added->id] = {added->size, std::move(packet.descriptors[0])};
    // Mapping at once frees the descriptor. A GPU's segments wait for the receiving thread, so that
    // a process which never receives starts no GPU context.
    try {
      if (hello_.device == host_id) mapped(announced);
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): whoever needs it tries again.
    }
  }
  has_unread_control_ = false;
}

const std::shared_ptr<Segment>& Inlet::mapped(Announced& announced) {
  if (!announced.segment) {
    announced.segment = Backend::of(*device).map(*device, announced.descriptor, announced.size);
    announced.descriptor = {};
  }
  return announced.segment;
}

// Reads the envelope before the take, so that the payload's first cache line is on its way while
// the take waits for its own.
bool Inlet::take_in_hand() {
  if (in_hand_) return true;
  const auto seen = ring_.look();
  if (!seen) return false;
  std::exception_ptr malformed;
  try {
    envelope_.read(seen->envelope);
    const Envelope::Place& first = envelope_.places.front();
    const auto found = segments_.find(first.segment);
    const Segment* segment = found == segments_.end() ? nullptr : found->second.segment.get();
    if (segment && first.offset < segment->size())
      __builtin_prefetch(segment->data() + first.offset);
  } catch (const Malformed&) {
    malformed = std::current_exception();  // Unless it is only torn, and the take fails.
  }
  if (!ring_.take(*seen)) return false;
  if (malformed) std::rethrow_exception(malformed);
  in_hand_ = seen;
  if (ring_.must_wake_publisher()) ring_bell(bell_);
  return true;
}

bool Inlet::knows_all_segments() const {
  return is_local_ ||
         std::all_of(envelope_.places.begin(), envelope_.places.end(),
                     [&](const auto& place) { return segments_.contains(place.segment); });
}

void Inlet::unpack(Lease& lease, const Stream& stream) {
  const Parcel* parcel = is_local_ ? channel_->parcels[in_hand_->ticket].get() : nullptr;
  envelope_.open(lease, in_hand_->sent_ns);
  for (std::size_t i = 0; i < envelope_.places.size(); ++i) {
    if (parcel) {
      envelope_.place_next(lease, parcel->segments[i]);
      continue;
    }
    const auto found = segments_.find(envelope_.places[i].segment);
    if (found == segments_.end())
      throw Malformed("a tensor lies in a segment that was never announced");
    envelope_.place_next(lease, mapped(found->second));
  }
  if (parcel && !device->is_cpu()) parcel->hold_back(stream);
  lease.record_stream(stream);
}

Ref<Lease> Inlet::take(const Stream& stream, std::int64_t& sent_ns) {
  if (!take_in_hand()) return {};
  bool may_try_again = false;
  try {
    if (!knows_all_segments()) {
      // The announcement was sent first, but the service thread has not come to it.
      may_try_again = true;
      read_control_packets();
      may_try_again = false;
    }
    Ref<Lease> lease = new_lease();
    unpack(*lease, stream);
    lease->ticket = in_hand_->ticket;
    held_.raise(1);
    held_bytes_.raise(lease->slot_bytes());
    last_bytes_.store(lease->slot_bytes(), relaxed);
    sent_ns = in_hand_->sent_ns;
    in_hand_.reset();
    return lease;
  } catch (const Error&) {
    if (!may_try_again) discard();
    throw;
  }
}

void Inlet::discard() {
  if (!take_in_hand()) return;
  ++discarded_;
  const std::lock_guard lock(return_mutex_);
  ring_.give_back(std::exchange(in_hand_, std::nullopt)->ticket);
}

void Inlet::set_state(ReaderState state) {
  ring_.set_state(state);
  if (ring_.must_wake_publisher()) ring_bell(bell_);
}

std::uint64_t Inlet::leave() {
  if (in_hand_) discard();
  set_state(ReaderState::left);
  segments_.clear();
  bell_ = {};
  return has_ended_ ? ring_.dropped_in_all() + discarded_ : dropped();
}

void Inlet::request_wakeup() {
  if (++wakeup_requests_ % wakeups_between_drains == 0) drain_bell(bell_);
  ring_.request_wakeup();
}

// A loop holds one message while it receives the next, so two are allowed past the quarter; but not
// if that would leave the publisher no room for a third, unless it is to wait for us anyway.
bool Inlet::is_at_quota() const {
  const std::size_t held = held_.level();
  if (held >= 2 && held_bytes() >= hello_.pool_limit / 4) return true;
  return held >= 1 && !is_lossless_ &&
         held_bytes() + 2 * last_bytes_.load(relaxed) > hello_.pool_limit;
}

Ref<Lease> Inlet::new_lease() {
  Ref<Lease> lease(spares_.take());
  lease->inlet = shared_from_this();
  lease->ticket.reset();
  subscriber_held_->fetch_add(1, relaxed);
  return lease;
}

void Inlet::take_back(Lease* lease) noexcept {
  if (lease->ticket) {
    const std::lock_guard lock(return_mutex_);
    ring_.give_back(*lease->ticket);
    held_.lower(1);
    held_bytes_.lower(lease->slot_bytes());
  }
  spares_.put_back(lease);
  // Release: a take that sees the lower count comes after the ticket's return, so the publisher
  // always has a ticket for the entry that the take frees.
  subscriber_held_->fetch_sub(1, std::memory_order_release);
}

}  // namespace tensorbus::detail
