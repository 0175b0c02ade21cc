#pragma once

// The shared memory between one publisher and one subscriber: a queue of envelopes one way, and a
// queue of returned tickets the other. Either side may die or stop between any two instructions,
// and neither trusts what it reads here. tests/bus/protocol.pml is a model of it.

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "tensorbus/timeout.hpp"

namespace tensorbus::detail {

/// Stands for one delivery, from the moment it is queued until it is dropped or released.
using Ticket = std::uint32_t;

struct RingShape {
  std::size_t depth = 0;
  std::size_t max_held = 0;

  std::size_t tickets() const { return depth + max_held; }
  std::size_t bytes() const;
};

enum class ReaderState : std::uint32_t { invited, joined, left };

/// Where things lie in the ring's memory, which starts as zeros.
class RingMemory {
 protected:
  using Word = std::atomic<std::uint64_t>;
  struct Header;
  struct Entry;

  RingMemory(std::byte* memory, RingShape shape);
  Entry& entry(std::uint64_t position) const;
  Word& return_cell(std::uint64_t count) const { return returns_[count & return_mask_]; }

  friend struct RingShape;
  std::uint64_t depth_;
  Header* header_;

 private:
  Word* returns_;
  std::uint64_t return_mask_;
  Entry* entries_;
};

class RingWriter : RingMemory {
 public:
  RingWriter(std::byte* memory, RingShape shape);

  /// Counts a message as meant for this reader. If it is never pushed, the reader counts a drop.
  void count_offered();
  /// Counts an offered message that will not be pushed.
  void count_skipped();

  /// Whether the push after `ahead` more would find its entry free.
  bool has_room(std::size_t ahead) const;
  /// The waiting message that is in that push's way. The oldest has the lowest `ahead`.
  std::optional<Ticket> waiting(std::size_t ahead) const;
  /// Drops that message, unless the reader takes it first.
  std::optional<Ticket> drop(std::size_t ahead);
  std::size_t depth() const { return depth_; }
  /// Needs room. Returns whether the reader must be woken by its bell.
  [[nodiscard]] bool push(Ticket ticket, std::int64_t sent_ns, std::string_view envelope);
  std::size_t queued() const;
  /// Fetches the next entry's cache line early, to take that miss out of the hand-off.
  void prefetch() const;

  /// The next ticket that the reader gave back. It is the reader's word, so check it.
  std::optional<Ticket> pop_returned();

  ReaderState reader_state() const;
  /// Asks to be woken by the reader's next take or change of state. Look again afterwards.
  void request_wakeup();

 private:
  std::uint64_t position_ = 1;  // Of the next push.
  std::uint64_t returns_seen_ = 0;
  std::uint64_t offered_ = 0;
  std::uint64_t skipped_ = 0;
  std::vector<Ticket> tickets_;  // What each entry holds, where the reader cannot change it.
};

class RingReader : RingMemory {
 public:
  struct Taken {
    Ticket ticket;
    std::int64_t sent_ns;
    std::string_view envelope;  // Valid until the next look.
  };

  RingReader(std::byte* memory, RingShape shape);

  // These two pass over what was dropped, and throw `Malformed`.
  /// When the oldest waiting message was sent.
  std::optional<std::int64_t> peek();
  /// A copy of the oldest waiting entry. It may be torn, unless `take` then succeeds: once an entry
  /// is taken the publisher may refill it, so it cannot be copied afterwards.
  std::optional<Taken> look();
  /// Takes what was last looked at. False if it has been dropped since. Throws `Malformed`.
  [[nodiscard]] bool take(const Taken& seen);

  /// As of the last peek or take.
  std::size_t queued() const;
  std::uint64_t dropped() const;
  /// For when the publisher has gone and nothing waits: this includes what it never pushed.
  std::uint64_t dropped_in_all() const;

  /// Unlike the rest, this may run on another thread than takes do, though on one at a time.
  void give_back(Ticket ticket);

  void set_state(ReaderState state);
  /// Asks for the bell at the next push. Look again afterwards.
  void request_wakeup();
  void cancel_wakeup();
  /// Sleeping on the ring itself, with a futex, wakes sooner than a bell does. Look again between
  /// the first two. `sleep` may return early, and it alone may overlap other calls.
  void prepare_to_sleep();
  void sleep(Timeout timeout);
  void end_sleep();
  /// Call it after a take or a change of state.
  [[nodiscard]] bool must_wake_publisher();

 private:
  std::uint64_t position_ = 1;  // Of the next take.
  std::uint64_t taken_ = 0;
  std::uint64_t returned_ = 0;
  std::size_t tickets_;
  std::vector<std::uint64_t> copy_;
};

}  // namespace tensorbus::detail
