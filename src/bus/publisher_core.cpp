#include "bus/publisher_core.hpp"

#include <algorithm>

#include "bus/envelope.hpp"
#include "bus/status.hpp"
#include "memory/completions.hpp"
#include "memory/processor.hpp"
#include "tensorbus/memory.hpp"

namespace tensorbus::detail {
namespace {

using namespace std::chrono_literals;
using Clock = Deadline::Clock;

// How far the writer may run ahead of its own GPU work, with a slot for each message.
constexpr std::size_t most_in_flight = 64;
constexpr auto spin_for_room = 20us;
// Shorter than a new subscriber waits for an answer.
constexpr std::chrono::nanoseconds long_silence = 250ms;

}  // namespace

void PublisherCore::check_usable() const {
  check_open();
  if (!gpu_failure_.empty()) fail<Error>(title(), " has lost a message: ", gpu_failure_);
}

bool PublisherCore::has_room() const {
  return in_flight_ < most_in_flight && std::all_of(
                                            outlets_.begin(), outlets_.end(),
                                            [](const auto& outlet) { return outlet->has_room(); });
}

void PublisherCore::wait_for_room(Lock& lock, Deadline& deadline) {
  check_usable();
  if (has_room()) return;
  const auto spin_end = Clock::now() + spin_for_room;
  while (!has_room() && Clock::now() < spin_end && !deadline.has_passed()) relax();
  const bool found = deadline.wait(changed_, lock, [&] {
    for (const auto& outlet : outlets_) {
      if (!outlet->has_room()) outlet->request_wakeup();
    }
    return closed_ || has_room();
  });
  check_usable();
  if (found) return;
  for (const auto& outlet : outlets_) {
    if (outlet->has_room()) continue;
    fail<TimeoutError>(title(), " timed out: the queue of the lossless subscriber in ",
                       name_of(outlet->holder().process), " is full");
  }
  fail<TimeoutError>(title(), " timed out: the GPU has not finished its last ", most_in_flight,
                     " messages");
}

Ref<Parcel> PublisherCore::open(std::span<const Wanted> tensors, Deadline& deadline) {
  Ref<Parcel> parcel = Parcel::make(spares_);
  parcel->describe(tensors);
  Lock lock(mutex_);
  wait_for_room(lock, deadline);
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    if (const Tensor* existing = tensors[i].existing) {
      parcel->add(*existing);
    } else {
      parcel->add(acquire(*pool_, parcel->views[i].nbytes(), lock, deadline));
    }
  }
  return parcel;
}

bool PublisherCore::needs_host_copy() const {
  return host_pool_ && std::any_of(outlets_.begin(), outlets_.end(), [](const auto& outlet) {
           return outlet->wants_host_copy() && outlet->is_subscribed();
         });
}

template <class Acquire>
Ref<Parcel> PublisherCore::open_host_copy(const Parcel& original, Acquire acquire_slot) {
  Ref<Parcel> host_copy = Parcel::make(spares_);
  host_copy->describe_like(original);
  for (const TensorView& source : original.views) {
    Ref<Slot> slot = acquire_slot(source.nbytes());
    if (!slot) return {};
    host_copy->add(std::move(slot));
  }
  return host_copy;
}

// One download serves every such subscriber, and none of them needs a GPU. It has a stream of its
// own, so that the writer's next work does not queue behind it.
void PublisherCore::download(Parcel& original, const Ref<Parcel>& host_copy) {
  if (!download_stream_) download_stream_ = Stream::create(device());
  original.hold_back(download_stream_);
  host_copy->sources.emplace_back(original.views.front(), Ref(&original));
  for (std::size_t i = 0; i < original.views.size(); ++i) {
    copy(Tensor(host_copy->views[i], host_copy), Tensor(original.views[i]), download_stream_);
  }
  host_copy->sequence = original.sequence;
  host_copy->stamp_ns = original.stamp_ns;
  host_copy->sent_ns = original.sent_ns;
  host_copy->frame_id = original.frame_id;
  host_copy->seal();
  dispatch(*host_copy);
  stats_.bytes_copied += host_copy->bytes();
}

Ref<Parcel> PublisherCore::kept_host_copy() {
  if (kept_on_host_) return kept_on_host_;
  const Ref<Parcel> host_copy = open_host_copy(
      *kept_, [&](std::size_t bytes) { return acquire_by_shedding(*host_pool_, bytes); });
  if (host_copy) download(*kept_, host_copy);
  return kept_on_host_ = host_copy;
}

// Other processes get a message only once its GPU work has finished. No event crosses a process, so
// a writer that dies leaves no reader's stream waiting.
void PublisherCore::dispatch(Parcel& parcel) {
  write_envelope(parcel, parcel.sent_ns, parcel.envelope);
  parcel.stage = Parcel::Stage::complete;
  if (!parcel.waits_for_gpu()) return;
  parcel.stage = Parcel::Stage::in_flight;
  parcel.publisher = std::static_pointer_cast<PublisherCore>(shared_from_this());
  ++in_flight_;
  watch_completion([this, held = Ref(&parcel).detach()] { return try_complete(held); });
}

bool PublisherCore::try_complete(Parcel* parcel) noexcept {
  std::string failure;
  try {
    if (!parcel->is_written()) return false;
  } catch (const Error& error) {
    failure = error.what();
  }
  std::shared_ptr<PublisherCore> self;
  {
    const std::lock_guard lock(mutex_);
    parcel->stage = failure.empty() ? Parcel::Stage::complete : Parcel::Stage::failed;
    if (!failure.empty()) gpu_failure_ = failure;
    for (const auto& outlet : outlets_) outlet->flush();
    self = std::move(parcel->publisher);
    --in_flight_;
    changed_.notify_all();
  }
  parcel->sources.clear();
  parcel->release();
  return true;
}

void PublisherCore::publish(Parcel& parcel, std::size_t bytes_copied, Deadline& deadline) {
  Ref<Parcel> host_copy;
  Lock lock(mutex_);
  wait_for_room(lock, deadline);
  std::int64_t now = now_ns();
  if (now - last_sent_ns_ > long_silence.count()) {
    // This process may have been stopped, and a subscriber may have given up waiting for its
    // answer.
    catch_up_with_callers();
    wait_for_room(lock, deadline);
    now = now_ns();
  }
  if (needs_host_copy()) {
    host_copy = open_host_copy(
        parcel, [&](std::size_t bytes) { return acquire(*host_pool_, bytes, lock, deadline); });
    wait_for_room(lock, deadline);
  }
  if (parcel.stage != Parcel::Stage::open) {
    fail<ArgumentError>("this message has been published already");
  }

  parcel.seal();
  parcel.sequence = stats_.published;
  parcel.sent_ns = last_sent_ns_ = now;
  if (!parcel.has_stamp) parcel.stamp_ns = parcel.sent_ns;
  if (host_copy) download(parcel, host_copy);
  dispatch(parcel);
  for (const auto& outlet : outlets_)
    outlet->offer(outlet->wants_host_copy() ? host_copy.get() : &parcel);

  // After the hand-off and not before the next loan, which takes its cache misses out of the
  // latency at the price of one more slot.
  for (const auto& outlet : outlets_) outlet->collect();
  ++stats_.published;
  stats_.bytes_published += parcel.bytes();
  stats_.bytes_copied += bytes_copied;
  if (last_description_ != parcel.encoded()) last_description_ = parcel.encoded();
  if (keep_last_) {
    kept_ = Ref(&parcel);
    kept_on_host_ = host_copy;
  }
  if (parcel.stage == Parcel::Stage::complete && !parcel.sources.empty()) {
    lock.unlock();  // Their owners are the application's, and may call anything.
    parcel.sources.clear();
  }
}

}  // namespace tensorbus::detail
