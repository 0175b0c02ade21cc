#include "bus/publisher_core.hpp"

#include <algorithm>

#include "bus/envelope.hpp"
#include "bus/status.hpp"
#include "memory/completions.hpp"
#include "memory/processor.hpp"
#include "tensorbus/layout.hpp"
#include "tensorbus/memory.hpp"

namespace tensorbus::detail {
namespace {

using namespace std::chrono_literals;
using Clock = Deadline::Clock;

// How far the writer may run ahead of its own GPU work, with a slot for each message.
constexpr std::size_t most_in_flight = 64;
constexpr auto spin_for_room = 20us;
// How long a full pool waits for lossless readers before it is an error. It decides nothing about
// who owns memory.
constexpr auto patience = 1s;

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

// Messages that merely wait in a `latest` queue give way to a new one, as they do to a full queue.
Ref<Slot> PublisherCore::acquire_by_shedding(Pool& pool, std::size_t bytes) {
  while (true) {
    for (const auto& outlet : outlets_) outlet->collect();
    if (auto slot = pool.try_acquire(bytes)) return slot;
    bool has_shed = false;
    for (const auto& outlet : outlets_) {
      if (outlet->wants_host_copy() == (&pool == host_pool_.get())) has_shed |= outlet->shed();
    }
    if (!has_shed) return {};
  }
}

Ref<Slot> PublisherCore::acquire(Pool& pool, std::size_t bytes, Lock& lock, Deadline& deadline) {
  if (!short_of_memory_since_) {
    if (auto slot = pool.try_acquire(bytes)) return slot;
  }
  if (!pool.could_ever_hold(bytes)) throw LimitError(describe_shortage(pool, bytes));
  for (bool gpu_awaited = false;; check_usable()) {
    if (auto slot = acquire_by_shedding(pool, bytes)) {
      short_of_memory_since_.reset();
      return slot;
    }
    if (!std::exchange(gpu_awaited, true)) {
      // Some of the memory may only be waiting for this process's GPU work.
      lock.unlock();
      const bool finished = await_completions(deadline);
      lock.lock();
      if (!finished) throw TimeoutError(describe_shortage(pool, bytes));
      continue;
    }
    const bool may_return = std::any_of(outlets_.begin(), outlets_.end(), [](const auto& outlet) {
      return outlet->is_lossless() && outlet->is_subscribed() && outlet->holds_memory();
    });
    // Counted across calls, since a caller may wait in slices.
    if (!short_of_memory_since_) short_of_memory_since_ = Clock::now();
    if (!may_return || Clock::now() - *short_of_memory_since_ > patience) {
      throw LimitError(describe_shortage(pool, bytes));
    }
    if (deadline.has_passed()) throw TimeoutError(describe_shortage(pool, bytes));
    // Releases ring no bell, which keeps them cheap.
    changed_.wait_for(lock, 200us);
  }
}

std::string PublisherCore::describe_shortage(const Pool& pool, std::size_t bytes) const {
  std::string text = concat(title(), " has no room for ", format_bytes(bytes), " on ",
                            pool.device(), ": its limit is ", format_bytes(pool.limit()));
  if (!pool.could_ever_hold(bytes)) {
    return text + ", and sizes are rounded up by as much as a quarter. Raise memory_limit";
  }
  text += concat(", and ", format_bytes(pool.reserved_bytes()), " are in use, by ");
  for (const auto& outlet : outlets_) {
    if (!outlet->holds_memory()) continue;
    const HolderInfo holder = outlet->holder();
    text += concat(name_of(holder.process), " (", holder.held, " held and ", holder.queued,
                   " queued, ", format_bytes(holder.bytes), "), ");
  }
  return text + "this process's own loans, and arrays made from them. " +
         "Release messages, or raise memory_limit";
}

Ref<Parcel> PublisherCore::open(std::span<const Wanted> tensors, Deadline& deadline) {
  Ref<Parcel> parcel = Parcel::make(spares_);
  Lock lock(mutex_);
  wait_for_room(lock, deadline);
  for (const Wanted& wanted : tensors) {
    if (const Tensor* existing = wanted.existing) {
      parcel->add(wanted.name, *existing);
      continue;
    }
    Ref<Slot> slot = acquire(*pool_, byte_count(*wanted.shape, wanted.dtype), lock, deadline);
    parcel->add(wanted.name, *wanted.shape, wanted.dtype, std::move(slot));
  }
  parcel->names.resize(tensors.size());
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
  for (std::size_t i = 0; i < original.views.size(); ++i) {
    const TensorView& source = original.views[i];
    Ref<Slot> slot = acquire_slot(source.nbytes());
    if (!slot) return {};
    host_copy->add(original.names[i], source.shape(), source.dtype(), std::move(slot));
  }
  host_copy->names.resize(original.views.size());
  return host_copy;
}

// One download serves every such subscriber, and none of them needs a GPU. It has a stream of its
// own, so that the writer's next work does not queue behind it.
void PublisherCore::download(const Ref<Parcel>& original, const Ref<Parcel>& host_copy) {
  if (!download_stream_) download_stream_ = Stream::create(device());
  original->hold_back(download_stream_);
  host_copy->sources.emplace_back(original->views.front(), original);
  for (std::size_t i = 0; i < original->views.size(); ++i) {
    copy(Tensor(host_copy->views[i], host_copy), Tensor(original->views[i]), download_stream_);
  }
  host_copy->sequence = original->sequence;
  host_copy->stamp_ns = original->stamp_ns;
  host_copy->sent_ns = original->sent_ns;
  host_copy->frame_id = original->frame_id;
  host_copy->seal();
  dispatch(host_copy);
  stats_.bytes_copied += host_copy->bytes;
}

Ref<Parcel> PublisherCore::kept_host_copy() {
  if (kept_on_host_) return kept_on_host_;
  const Ref<Parcel> host_copy = open_host_copy(
      *kept_, [&](std::size_t bytes) { return acquire_by_shedding(*host_pool_, bytes); });
  if (host_copy) download(kept_, host_copy);
  return kept_on_host_ = host_copy;
}

// Other processes get a message only once its GPU work has finished. No event crosses a process, so
// a writer that dies leaves no reader's stream waiting.
void PublisherCore::dispatch(const Ref<Parcel>& parcel) {
  write_envelope(*parcel, parcel->sent_ns, parcel->envelope);
  parcel->stage = Parcel::Stage::complete;
  if (!parcel->waits_for_gpu()) return;
  parcel->stage = Parcel::Stage::in_flight;
  parcel->publisher = std::static_pointer_cast<PublisherCore>(shared_from_this());
  ++in_flight_;
  watch_completion([this, held = Ref(parcel).detach()] { return try_complete(held); });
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

void PublisherCore::publish(const Ref<Parcel>& parcel, std::size_t bytes_copied,
                            Deadline& deadline) {
  Ref<Parcel> host_copy;
  Lock lock(mutex_);
  wait_for_room(lock, deadline);
  if (needs_host_copy()) {
    host_copy = open_host_copy(
        *parcel, [&](std::size_t bytes) { return acquire(*host_pool_, bytes, lock, deadline); });
    wait_for_room(lock, deadline);
  }
  if (parcel->stage != Parcel::Stage::open) {
    fail<ArgumentError>("this message has been published already");
  }

  parcel->seal();
  parcel->sequence = stats_.published;
  parcel->sent_ns = now_ns();
  if (!parcel->has_stamp) parcel->stamp_ns = parcel->sent_ns;
  if (host_copy) download(parcel, host_copy);
  dispatch(parcel);
  for (const auto& outlet : outlets_) outlet->offer(outlet->wants_host_copy() ? host_copy : parcel);

  // After the hand-off and not before the next loan, which takes its cache misses out of the
  // latency at the price of one more slot.
  for (const auto& outlet : outlets_) outlet->collect();
  ++stats_.published;
  stats_.bytes_published += parcel->bytes;
  stats_.bytes_copied += bytes_copied;
  last_envelope_ = parcel->envelope;
  if (keep_last_) {
    kept_ = parcel;
    kept_on_host_ = host_copy;
  }
  if (parcel->stage == Parcel::Stage::complete && !parcel->sources.empty()) {
    lock.unlock();  // Their owners are the application's, and may call anything.
    parcel->sources.clear();
  }
}

}  // namespace tensorbus::detail
