#include <algorithm>

#include "bus/publisher_core.hpp"
#include "bus/status.hpp"
#include "memory/completions.hpp"

namespace tensorbus::detail {
namespace {

using namespace std::chrono_literals;
using Clock = Deadline::Clock;

// How long a full pool waits for lossless readers before it is an error. It decides nothing about
// who owns memory. Calls that follow each other closely count as one, since Python waits in slices.
constexpr auto patience = 1s;
constexpr auto gap_between_slices = 100ms;

}  // namespace

// Messages that merely wait in `latest` queues give way to a new one, as they do to a full queue.
// One that something else holds too is spared, since dropping it would free nothing.
bool PublisherCore::shed_oldest(const Pool& pool) {
  std::vector<const Parcel*> waiting;
  for (const auto& outlet : outlets_) outlet->list_droppable(waiting);
  std::erase_if(waiting,
                [&](const Parcel* parcel) { return !parcel->has_slots_on(pool.device()); });
  std::sort(waiting.begin(), waiting.end(),
            [](const Parcel* a, const Parcel* b) { return a->sequence < b->sequence; });
  for (auto first = waiting.begin(); first != waiting.end();) {
    const Parcel* parcel = *first;
    const auto end =
        std::find_if(first, waiting.end(), [&](auto* other) { return other != parcel; });
    if (end - std::exchange(first, end) != parcel->handle_count()) continue;
    for (const auto& outlet : outlets_) outlet->drop(parcel);
    return true;
  }
  return false;
}

Ref<Slot> PublisherCore::acquire_by_shedding(Pool& pool, std::size_t bytes) {
  do {
    for (const auto& outlet : outlets_) outlet->collect();
    if (auto slot = pool.try_acquire(bytes)) return slot;
  } while (shed_oldest(pool));
  return {};
}

bool PublisherCore::may_wait_for_readers() {
  const auto now = Clock::now();
  if (now - std::exchange(last_short_at_, now) > gap_between_slices) short_since_ = now;
  return now - short_since_ < patience &&
         std::any_of(
             outlets_.begin(), outlets_.end(),
             [](const auto& outlet) {
               return outlet->is_lossless() && outlet->is_subscribed() && outlet->holds_memory();
             });
}

Ref<Slot> PublisherCore::acquire(Pool& pool, std::size_t bytes, Lock& lock, Deadline& deadline) {
  Ref<Slot> slot = pool.try_acquire(bytes);
  if (!slot && !pool.could_ever_hold(bytes)) throw LimitError(describe_shortage(pool, bytes));
  if (!slot) slot = acquire_by_shedding(pool, bytes);
  if (!slot) {
    // Some of the memory may only be waiting for this process's GPU work.
    lock.unlock();
    const bool finished = await_completions(deadline, [&] {
      const std::lock_guard guard(mutex_);
      return closed_ || (slot = acquire_by_shedding(pool, bytes));
    });
    lock.lock();
    if (!finished) throw TimeoutError(describe_shortage(pool, bytes));
  }
  for (check_usable(); !slot && !(slot = acquire_by_shedding(pool, bytes)); check_usable()) {
    if (!may_wait_for_readers()) throw LimitError(describe_shortage(pool, bytes));
    if (deadline.has_passed()) throw TimeoutError(describe_shortage(pool, bytes));
    // Releases ring no bell, which keeps them cheap.
    changed_.wait_for(lock, 200us);
  }
  last_short_at_ = {};
  return slot;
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
  if (kept_)
    text += concat("the message that keep_last keeps (", format_bytes(kept_->bytes()), "), ");
  return text + "this process's own loans, and arrays made from them. " +
         "Release messages, or raise memory_limit";
}

}  // namespace tensorbus::detail
