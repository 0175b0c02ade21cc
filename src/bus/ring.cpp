#include "bus/ring.hpp"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "bus/wire.hpp"
#include "memory/deadline.hpp"
#include "tensorbus/message.hpp"

// Orderings. An entry's state is stored with release and loaded with acquire, which carries the
// payload and the envelope to the reader; a returned ticket likewise carries the end of its reads.
// Where one side stores and then looks for a sleeper, while the other stores its request and then
// looks again, all four accesses are sequentially consistent: less loses wake-ups, even on x86.
// Those are the accesses that name no ordering.

namespace tensorbus::detail {
namespace {

constexpr auto relaxed = std::memory_order_relaxed;

// Two cache lines, since processors fetch them in pairs.
constexpr std::size_t apart = 128;
constexpr std::size_t envelope_words = 4093;
static_assert(envelope_words * 8 >= limits::description_bytes + limits::name_bytes + 64);

constexpr unsigned ticket_bits = 20;
static_assert(limits::depth + limits::held < 1U << ticket_bits);

// An entry's state is its message's position, and what became of the message. Both sides leave
// `queued` by compare-and-swap, so exactly one of a take and a drop succeeds.
enum class Phase : std::uint8_t { taken, queued, dropped };
constexpr std::uint64_t state_of(std::uint64_t position, Phase phase) {
  return position << 2 | static_cast<std::uint64_t>(phase);
}

// How a side asks to be woken; 0 if it does not.
constexpr std::uint32_t by_bell = 1;
constexpr std::uint32_t by_futex = 2;

std::uint32_t claim_request(std::atomic<std::uint32_t>& request) {
  return request.load() == 0 ? 0 : request.exchange(0);
}

void wake_futex(std::atomic<std::uint32_t>& word) {
  syscall(SYS_futex, &word, FUTEX_WAKE, INT32_MAX);
}

}  // namespace

struct RingMemory::Header {
  // Written by the publisher. Relaxed: they are counts, final only once its socket has closed.
  alignas(apart) Word offered;
  Word skipped;
  // Written only around a sleep or a departure, so both sides have them cached.
  alignas(apart) std::atomic<ReaderState> reader_state;
  std::atomic<std::uint32_t> wake_reader;
  std::atomic<std::uint32_t> wake_publisher;
};

// Pages that no long envelope has touched take no memory. The fields are atomic because the reader
// copies them before it knows that they are its own.
struct alignas(apart) RingMemory::Entry {
  Word state;
  Word ticket_and_size;
  Word sent_ns;
  std::array<Word, envelope_words> envelope;
};

namespace {

std::size_t return_cells(RingShape shape) {
  return std::max(std::bit_ceil(shape.tickets()), apart / sizeof(std::uint64_t));
}

}  // namespace

std::size_t RingShape::bytes() const {
  return sizeof(RingMemory::Header) + return_cells(*this) * sizeof(RingMemory::Word) +
         depth * sizeof(RingMemory::Entry);
}

RingMemory::RingMemory(std::byte* memory, RingShape shape)
    : depth_(shape.depth),
      header_(reinterpret_cast<Header*>(memory)),
      returns_(reinterpret_cast<Word*>(header_ + 1)),
      return_mask_(return_cells(shape) - 1),
      entries_(reinterpret_cast<Entry*>(returns_ + return_cells(shape))) {
  static_assert(Word::is_always_lock_free);
}

RingMemory::Entry& RingMemory::entry(std::uint64_t position) const {
  return entries_[position % depth_];
}

RingWriter::RingWriter(std::byte* memory, RingShape shape)
    : RingMemory(memory, shape), tickets_(shape.depth) {}

void RingWriter::count_offered() { header_->offered.store(++offered_, relaxed); }
void RingWriter::count_skipped() { header_->skipped.store(++skipped_, relaxed); }

bool RingWriter::has_room(std::size_t ahead) const {
  const std::uint64_t position = position_ + ahead;
  return ahead < depth_ &&
         entry(position).state.load() != state_of(position - depth_, Phase::queued);
}

std::optional<Ticket> RingWriter::waiting(std::size_t ahead) const {
  if (position_ + ahead <= depth_ || has_room(ahead)) return {};
  return tickets_[(position_ + ahead) % depth_];
}

std::optional<Ticket> RingWriter::drop(std::size_t ahead) {
  if (position_ + ahead <= depth_) return {};
  const std::uint64_t position = position_ + ahead - depth_;
  Word& state = entry(position).state;
  std::uint64_t queued = state_of(position, Phase::queued);
  if (state.load() != queued ||
      !state.compare_exchange_strong(queued, state_of(position, Phase::dropped))) {
    return {};
  }
  return tickets_[position % depth_];
}

bool RingWriter::push(Ticket ticket, std::int64_t sent_ns, std::string_view envelope) {
  tickets_[position_ % depth_] = ticket;
  Entry& next = entry(position_);
  next.ticket_and_size.store(std::uint64_t{envelope.size()} << ticket_bits | ticket, relaxed);
  next.sent_ns.store(static_cast<std::uint64_t>(sent_ns), relaxed);
  for (std::size_t at = 0; at < envelope.size(); at += 8) {
    std::uint64_t word = 0;
    if (envelope.size() - at >= 8) {
      std::memcpy(&word, &envelope[at], 8);
    } else {
      std::memcpy(&word, &envelope[at], envelope.size() - at);
    }
    next.envelope[at / 8].store(word, relaxed);
  }
  next.state.store(state_of(position_++, Phase::queued));
  const std::uint32_t request = claim_request(header_->wake_reader);
  if (request == by_futex) wake_futex(header_->wake_reader);
  return request == by_bell;
}

std::size_t RingWriter::queued() const {
  std::size_t count = 0;
  for (std::size_t ahead = 0; ahead < depth_; ++ahead) count += !has_room(ahead);
  return count;
}

void RingWriter::prefetch() const { __builtin_prefetch(&entry(position_)); }

std::optional<Ticket> RingWriter::pop_returned() {
  const std::uint64_t cell = return_cell(returns_seen_).load(std::memory_order_acquire);
  if ((cell ^ (returns_seen_ + 1) << ticket_bits) >> ticket_bits != 0) return {};
  ++returns_seen_;
  return static_cast<Ticket>(cell & ((1U << ticket_bits) - 1));
}

ReaderState RingWriter::reader_state() const { return header_->reader_state.load(); }
void RingWriter::request_wakeup() { header_->wake_publisher.store(by_bell); }

RingReader::RingReader(std::byte* memory, RingShape shape)
    : RingMemory(memory, shape), tickets_(shape.tickets()) {}

std::optional<std::int64_t> RingReader::peek() {
  // Bounded, against a peer that never lets us catch up. An honest one has then pushed since we
  // began, and so has woken whoever asked before.
  for (std::uint64_t tries = 0; tries <= 2 * depth_; ++tries) {
    const Entry& oldest = entry(position_);
    const std::uint64_t state = oldest.state.load();
    const std::uint64_t position = state >> 2;
    if (position < position_) break;
    if (state == state_of(position_, Phase::queued)) {
      return static_cast<std::int64_t>(oldest.sent_ns.load(relaxed));
    }
    if (state == state_of(position_, Phase::dropped)) {
      ++position_;
    } else if (position >= position_ + depth_) {
      position_ = position - depth_ + 1;
    } else {
      fail<Malformed>("its queue is damaged");
    }
  }
  return {};
}

std::optional<RingReader::Taken> RingReader::look() {
  const std::optional<std::int64_t> sent_ns = peek();
  if (!sent_ns) return {};
  const Entry& oldest = entry(position_);
  const std::uint64_t ticket_and_size = oldest.ticket_and_size.load(relaxed);
  const std::size_t size =
      std::min<std::size_t>(ticket_and_size >> ticket_bits, envelope_words * 8);
  const std::size_t words = (size + 7) / 8;
  if (copy_.size() < words) copy_.resize(words);
  for (std::size_t i = 0; i < words; ++i) copy_[i] = oldest.envelope[i].load(relaxed);
  const auto ticket = static_cast<Ticket>(ticket_and_size & ((1U << ticket_bits) - 1));
  return Taken{ticket, *sent_ns, {reinterpret_cast<const char*>(copy_.data()), size}};
}

bool RingReader::take(const Taken& seen) {
  std::uint64_t queued = state_of(position_, Phase::queued);
  if (!entry(position_).state.compare_exchange_strong(queued, state_of(position_, Phase::taken))) {
    return false;
  }
  ++position_;
  ++taken_;
  if (seen.ticket >= tickets_) fail<Malformed>("a message has a ticket that does not exist");
  return true;
}

std::size_t RingReader::queued() const {
  std::size_t count = 0;
  for (std::uint64_t position = position_; position < position_ + depth_; ++position) {
    count += entry(position).state.load() == state_of(position, Phase::queued);
  }
  return count;
}

std::uint64_t RingReader::dropped() const {
  return position_ - 1 - taken_ + header_->skipped.load(relaxed);
}

std::uint64_t RingReader::dropped_in_all() const {
  return std::max(header_->offered.load(relaxed), taken_) - taken_;
}

// There is a cell for every ticket, so this never overwrites one that the publisher has not seen.
void RingReader::give_back(Ticket ticket) {
  return_cell(returned_).store((returned_ + 1) << ticket_bits | ticket, std::memory_order_release);
  ++returned_;
}

void RingReader::set_state(ReaderState state) { header_->reader_state.store(state); }
void RingReader::request_wakeup() { header_->wake_reader.store(by_bell); }
// Relaxed: a wake-up that comes all the same is harmless.
void RingReader::cancel_wakeup() { header_->wake_reader.store(0, relaxed); }
bool RingReader::must_wake_publisher() { return claim_request(header_->wake_publisher) != 0; }

void RingReader::prepare_to_sleep() { header_->wake_reader.store(by_futex); }

void RingReader::sleep(Timeout timeout) {
  const timespec limit = to_timespec(timeout);
  syscall(SYS_futex, &header_->wake_reader, FUTEX_WAIT, by_futex, timeout ? &limit : nullptr);
}

void RingReader::end_sleep() {
  header_->wake_reader.store(0);
  wake_futex(header_->wake_reader);
}

}  // namespace tensorbus::detail
