#include "bus/chaos_workers.hpp"

#include <deque>
#include <map>
#include <thread>

namespace tensorbus::testing {
namespace {

std::uint32_t seed_of(std::uint64_t life, std::uint64_t sequence) {
  return static_cast<std::uint32_t>((life << 40 ^ sequence) * 0x9E3779B97F4A7C15 >> 32);
}

// From nothing to 256 KiB, so that pools grow and segments are announced all the time.
std::int64_t words_of(std::uint32_t seed) { return (seed >> 8 & 0xFFFF) >> (seed % 17); }

bool is_whole(const Message& message, const Stream& stream) {
  const std::uint32_t seed = seed_of(message.stamp_ns(), message.sequence());
  return message.tensor().size() == words_of(seed) && is_frame(message.tensor(), seed, stream);
}

}  // namespace

void publish_for_ever(const ChaosPlan& plan, Ledger& ledger, Ledger::Seat& seat, std::size_t life) {
  const Stream stream = Stream::create(plan.device);
  const SendOptions options{.stream = stream, .stamp_ns = life};
  Publisher publisher("chaos", {.device = plan.device, .memory_limit = chaos_pool_bytes});
  seat.is_ready = true;
  for (std::uint64_t sequence = 0;; ++sequence) {
    if (ledger.rest_wanted) {
      // One loan of the whole pool is possible only if every lease has come back.
      ASSERT_TRUE(eventually([&] {
        return !throws<LimitError>([&] { publisher.loan({chaos_pool_bytes}, dtypes::uint8); });
      }));
      ledger.resting = true;
      while (ledger.rest_wanted) std::this_thread::sleep_for(1ms);
      ledger.resting = false;
    }
    const std::uint32_t seed = seed_of(life, sequence);
    Loan loan = publisher.loan({words_of(seed)}, dtypes::uint32, options);
    plan.fill(loan.tensor(), seed, stream);
    ++ledger.lives.at(life).begun;
    loan.publish();
    ++ledger.lives[life].sent;
    ++seat.messages;
    if (seed % 16 == 0) std::this_thread::sleep_for(100us);
  }
}

void subscribe_for_ever(const ChaosPlan& plan, Ledger& ledger, Ledger::Seat& seat,
                        const SubscriberOptions& options, bool is_witness) {
  const Stream stream = options.device ? Stream() : Stream::create(plan.device);
  const bool is_lossless = options.delivery == Delivery::lossless;
  Subscriber subscriber("chaos", options);
  seat.is_ready = true;
  std::deque<Message> held;
  std::map<std::int64_t, std::uint64_t> expected;
  std::uint64_t gaps = 0;
  while (true) {
    const std::optional<Message> message = subscriber.receive(50ms, stream);
    seat.dropped = subscriber.dropped();
    // Each is checked again at its release: it must not have changed while it was held.
    for (; held.size() > (message ? 2U : 0U); held.pop_front()) {
      ASSERT_TRUE(is_whole(held.front(), stream)) << "a frame changed while it was held";
    }
    if (!message) continue;
    ASSERT_TRUE(is_whole(*message, stream)) << "a wrong frame arrived";
    held.push_back(*message);

    const std::uint64_t sequence = message->sequence();
    if (is_witness && is_lossless) {
      ASSERT_EQ(sequence, ledger.lives[message->stamp_ns()].witnessed++);
    } else if (!is_witness) {
      std::uint64_t& next = expected.try_emplace(message->stamp_ns(), sequence).first->second;
      ASSERT_TRUE(is_lossless ? sequence == next : sequence >= next);
      gaps += sequence - std::exchange(next, sequence + 1);
      ASSERT_LE(gaps, seat.dropped) << "a drop was not counted";
    }
    ++seat.messages;
  }
}

}  // namespace tensorbus::testing
