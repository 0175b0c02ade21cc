#include "bus/subscriber_core.hpp"

#include <limits>

#include "bus/status.hpp"
#include "memory/completions.hpp"
#include "memory/processor.hpp"

namespace tensorbus::detail {

using Clock = Deadline::Clock;

// Messages of several publishers come in the order in which they were sent.
SubscriberCore::Next SubscriberCore::find_next() {
  Next next;
  for (std::size_t i = 0; i < inlets_.size();) {
    Inlet& inlet = *inlets_[i];
    try {
      const std::optional<std::int64_t> sent_ns = inlet.peek();
      if (sent_ns && (!next.inlet || *sent_ns < next.sent_ns)) next = {&inlet, *sent_ns};
      if (sent_ns || !inlet.has_ended()) {
        ++i;
      } else {
        remove(inlet);
      }
    } catch (const Malformed& error) {
      cut_off(inlet, error);
    }
  }
  return next;
}

bool SubscriberCore::is_ready() { return find_next().inlet || closed_ || !problem_.empty(); }

void SubscriberCore::nudge() {
  if (slept_on_) slept_on_->end_sleep();
  wakeups_.nudge();
}

void SubscriberCore::request_wakeups() {
  // It is no longer alone, and must sleep as the others do.
  if (slept_on_) slept_on_->end_sleep();
  for (const auto& inlet : inlets_) inlet->request_wakeup();
}

// One ring may stand for many messages, and wakes one sleeper. So whoever leaves while others wait
// passes the wake-up on.
void SubscriberCore::settle() {
  if (sleepers_ == 0 && pollers_ == 0) return;
  if (pollers_ > 0) wakeups_.wait(Clock::duration::zero());
  request_wakeups();
  if (is_ready()) nudge();
}

bool SubscriberCore::is_at_quota(const Inlet& inlet) const {
  // Acquire: see Inlet::take_back.
  return held_->load(std::memory_order_acquire) >= options_.max_held || inlet.is_at_quota();
}

// Returns false if the time ran out. The inlet may be gone afterwards.
bool SubscriberCore::await_quota(Lock& lock, Inlet& inlet, Deadline& deadline) {
  const auto kept = inlet.shared_from_this();
  // Messages that were dropped still count until the GPU has finished with them.
  lock.unlock();
  const bool finished =
      await_completions(deadline, [&] { return !is_at_quota(inlet) || closed(); });
  lock.lock();
  check_open();
  if (!finished || !is_at_quota(inlet)) return finished;
  if (!inlet.is_at_quota()) {
    fail<LimitError>(title(), " holds ", options_.max_held, " messages, which is its limit. ",
                     "Release some, with the arrays made from them, or raise max_held");
  }
  fail<LimitError>(title(), " holds ", format_bytes(inlet.held_bytes()), " of the ",
                   format_bytes(inlet.hello().pool_limit), " that the publisher in ",
                   name_of(describe_process(inlet.pid())), " may use, which is its share. Release ",
                   "some messages, with the arrays made from them, or raise that memory_limit");
}

// Starting the driver and a context takes up to seconds, so it is done without the lock.
void SubscriberCore::find_device(Lock& lock, Inlet& inlet) {
  const auto kept = inlet.shared_from_this();
  lock.unlock();
  try {
    const Device device = device_with_id(inlet.hello().device);
    Stream().on(device).is_capturing();
    lock.lock();
    inlet.device = device;
  } catch (const Error& error) {
    lock.lock();
    inlet.discard();
    fail<Error>("a message on ", quote(topic()),
                " lies on a GPU that this process cannot use: ", error.what(),
                ". Subscribe with the device cpu to get copies");
  }
}

// Null if nothing waits, or if the time ran out.
Ref<Lease> SubscriberCore::try_take(Lock& lock, Deadline& deadline, const Stream& stream) {
  while (true) {
    check_open();
    Inlet* inlet = find_next().inlet;
    if (!problem_.empty()) fail<Error>(title(), ": ", std::exchange(problem_, {}));
    if (!inlet) return {};
    if (is_at_quota(*inlet)) {
      if (await_quota(lock, *inlet, deadline)) continue;
      return {};
    }
    if (!inlet->device) {
      find_device(lock, *inlet);
      continue;
    }

    const Stream user = stream.on(*inlet->device);
    std::int64_t sent_ns = 0;
    Ref<Lease> lease;
    try {
      lease = inlet->take(user, sent_ns);
    } catch (const Malformed& error) {
      cut_off(*inlet, error);
    }
    if (!lease) continue;
    spin_left_ = options_.spin;
    ++stats_.received;
    stats_.bytes_received += lease->bytes();
    if (inlet->hello().copied || (options_.device && options_.device != inlet->device)) {
      ++stats_.copies;
      stats_.bytes_copied += lease->bytes();
    }
    latency_.add(wrapping_subtract(now_ns(), sent_ns));
    // If that was a dead publisher's last message, its memory should go with it.
    if (inlet->has_ended()) find_next();
    return lease;
  }
}

// One thread with one publisher, the usual case, sleeps on the ring itself.
void SubscriberCore::sleep(Lock& lock, Deadline& deadline) {
  const bool is_alone = inlets_.size() == 1 && sleepers_ == 0 && pollers_ == 0;
  const std::shared_ptr<Inlet> only = is_alone ? inlets_.front() : nullptr;
  only ? only->prepare_to_sleep() : request_wakeups();
  if (is_ready() || (only && inlets_.empty())) return;
  ++sleepers_;
  if (only) slept_on_ = only.get();
  lock.unlock();
  only ? only->sleep(deadline.remaining()) : wakeups_.wait(deadline.remaining());
  lock.lock();
  if (only) slept_on_ = nullptr;
  --sleepers_;
}

Ref<Lease> SubscriberCore::wait_and_take(Lock& lock, Deadline& deadline, const Stream& stream) {
  if (auto lease = try_take(lock, deadline, stream)) return lease;
  const Timeout left = deadline.remaining();
  if (left == Clock::duration::zero()) return {};

  // Counted from the last message and not from this call, so that an idle subscriber which is asked
  // again and again does not spin each time.
  if (spin_left_.count() > 0) {
    const auto start = Clock::now();
    const auto allowed = left ? std::min(spin_left_, *left) : spin_left_;
    for (Clock::duration spent{}; spent < allowed;) {
      // The clock costs more than a look, so it is read less often.
      for (int looks = 0; looks < 16; ++looks) {
        if (auto lease = try_take(lock, deadline, stream)) return lease;
        relax();
      }
      lock.unlock();
      spent = Clock::now() - start;
      lock.lock();
    }
    spin_left_ -= allowed;
  }

  while (!deadline.has_passed()) {
    sleep(lock, deadline);
    if (auto lease = try_take(lock, deadline, stream)) return lease;
  }
  return {};
}

std::optional<Message> SubscriberCore::receive(Deadline& deadline, const Stream& stream) {
  // A wrong stream is refused before a message is taken.
  const Stream user = stream.on(options_.device.value_or(Device::cpu()));
  Ref<Lease> lease;
  {
    Lock lock(mutex_);
    try {
      lease = wait_and_take(lock, deadline, user);
    } catch (...) {
      if (lock) settle();
      throw;
    }
    settle();
  }
  if (!lease) return {};
  if (!options_.device || lease->views.front().device() == options_.device) {
    return Message(Internal{}, std::move(lease));
  }
  try {
    return Message(Internal{}, upload(lease, user));
  } catch (const Error&) {
    const std::lock_guard lock(mutex_);
    --stats_.received;
    ++stats_.dropped;
    throw;
  }
}

std::optional<std::int64_t> SubscriberCore::peek() {
  const std::lock_guard lock(mutex_);
  const Next next = find_next();
  if (closed_ || !problem_.empty()) return std::numeric_limits<std::int64_t>::min();
  return next.inlet ? std::optional(next.sent_ns) : std::nullopt;
}

std::chrono::nanoseconds SubscriberCore::spin_left() const {
  const std::lock_guard lock(mutex_);
  return spin_left_;
}

void SubscriberCore::spend_spin(std::chrono::nanoseconds time) {
  const std::lock_guard lock(mutex_);
  spin_left_ -= std::min(spin_left_, time);
}

int SubscriberCore::start_polling() {
  const std::lock_guard lock(mutex_);
  ++pollers_;
  settle();
  return wakeups_.fd();
}

void SubscriberCore::refresh_polling() {
  const std::lock_guard lock(mutex_);
  settle();
}

void SubscriberCore::stop_polling() {
  const std::lock_guard lock(mutex_);
  if (--pollers_ > 0 || sleepers_ > 0) return;
  for (const auto& inlet : inlets_) inlet->cancel_wakeup();
}

int SubscriberCore::fileno() {
  const std::lock_guard lock(mutex_);
  if (!std::exchange(has_fileno_, true)) {
    ++pollers_;
    settle();
  }
  return wakeups_.fd();
}

}  // namespace tensorbus::detail
