// Hand-offs in host memory: tensorbus, and the floors under it.

#include <linux/futex.h>
#include <sys/syscall.h>

#include <cstring>

#include "harness.hpp"
#include "tensorbus/publisher.hpp"
#include "tensorbus/subscriber.hpp"

namespace handoff {
namespace {

namespace tb = tensorbus;

int measure_tensorbus(const Settings& settings) {
  const auto make_writer = [&] {
    tb::Publisher publisher("handoff");
    publisher.wait_for_subscribers(1);
    return [publisher = std::move(publisher),
            shape = tb::Dims{settings.bytes}](std::int64_t start) mutable {
      tb::Loan loan = publisher.loan(shape, tb::dtypes::uint8);
      std::memcpy(loan.tensor().mutable_data(), &start, sizeof start);
      loan.publish();
    };
  };
  const auto make_reader = [&] {
    return
        [subscriber = tb::Subscriber("handoff", {.spin = settings.sleeps() ? 0s : 60s})]() mutable {
          const auto message = subscriber.receive();
          std::int64_t start = 0;
          std::memcpy(&start, message->tensor().data(), sizeof start);
          return now_ns() - start;
        };
  };
  return measure(settings, make_writer, make_reader);
}

// A payload, and a word that says it is there. Nothing is queued, owned or checked.
int measure_bare(const Settings& settings) {
  struct Shared {
    alignas(128) std::atomic<std::uint32_t> flag;
    alignas(128) std::int64_t payload;
  };
  auto& shared = make_shared_across_fork<Shared>();
  const bool sleeps = settings.sleeps();
  const auto make_writer = [&] {
    return [&, sent = 0U](std::int64_t start) mutable {
      shared.payload = start;
      shared.flag.store(++sent, std::memory_order_release);
      if (sleeps) syscall(SYS_futex, &shared.flag, FUTEX_WAKE, 1);
    };
  };
  const auto make_reader = [&] {
    return [&, seen = 0U]() mutable {
      while (shared.flag.load(std::memory_order_acquire) == seen) {
        if (sleeps) syscall(SYS_futex, &shared.flag, FUTEX_WAIT, seen, nullptr);
      }
      ++seen;
      // Volatile, so that the payload is read before the clock is.
      const std::int64_t start = *static_cast<volatile std::int64_t*>(&shared.payload);
      return now_ns() - start;
    };
  };
  return measure(settings, make_writer, make_reader);
}

}  // namespace
}  // namespace handoff

int main(int argc, char** argv) {
  const handoff::Settings settings(argc, argv);
  return settings.name.starts_with("tensorbus") ? handoff::measure_tensorbus(settings)
                                                : handoff::measure_bare(settings);
}
