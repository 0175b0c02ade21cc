#include "bus/chaos.hpp"

#include <random>
#include <thread>

#include "bus/chaos_workers.hpp"

namespace tensorbus::testing {
namespace {

// The first three seats are stopped but never killed.
constexpr std::size_t lossless_witness = 0;
constexpr std::size_t latest_witness = 1;
constexpr std::size_t steady_publisher = 2;
constexpr std::size_t first_victim = 3;
constexpr std::size_t first_victim_subscriber = 5;
constexpr std::size_t seats = 8;

struct Footprints {
  std::array<Footprint, first_victim> workers;
  std::size_t device_bytes = 0;
};

long from_environment(const char* name, long otherwise) {
  const char* text = std::getenv(name);
  return text ? std::stol(text) : otherwise;
}

class Supervisor {
 public:
  explicit Supervisor(ChaosPlan plan) : plan_(std::move(plan)), random_(plan_.seed) {
    for (std::size_t seat = 0; seat < first_victim; ++seat) {
      start(seat);
      await("a worker to start", [&] { return ledger_.seats[seat].is_ready.load(); });
    }
  }
  ~Supervisor() { munmap(&ledger_, sizeof ledger_); }

  void wreak_havoc(int kills) {
    for (std::size_t seat = first_victim; seat < seats; ++seat) start(seat);
    for (int done = 0; done < kills; ++done) {
      const std::size_t victim = first_victim + below(seats - first_victim);
      // Most die at work; the rest wherever they are, which may be in the middle of joining.
      if (below(4) > 0) await_progress(victim);
      const std::size_t stopped = below(4) == 0 ? below(seats) : victim;
      if (below(2) == 0 || stopped != victim) stop(stopped);
      std::this_thread::sleep_for(std::chrono::microseconds(below(2000)));
      start(victim);
      if (stopped != victim) workers_[stopped]->resume();
      await_progress(lossless_witness);
    }
  }

  /// Ends the victims, lets the others drain, and checks the accounts.
  Footprints rest() {
    for (std::size_t seat = first_victim; seat < seats; ++seat) workers_[seat].reset();
    ledger_.rest_wanted = true;
    await("every lease to return", [&] { return ledger_.resting.load(); });
    std::uint64_t begun = 0;
    std::uint64_t sent = 0;
    for (const Ledger::Life& life : std::span(ledger_.lives).first(lives_)) {
      begun += life.begun;
      sent += life.sent;
    }
    for (const std::size_t witness : {lossless_witness, latest_witness}) {
      // Its one link left is the steady publisher's ring, once it has drained the dead ones.
      await("a witness to drain",
            [&] { return footprint(workers_[witness]->pid()).mappings == 1; });
      const Ledger::Seat& seat = ledger_.seats[witness];
      await("every message to be accounted for",
            [&] { return seat.messages + seat.dropped >= sent; });
      EXPECT_LE(seat.messages + seat.dropped, begun);
    }
    // On a GPU, a message whose kernel was still running dies with its publisher, as a drop.
    for (std::size_t life = 0; life < lives_ && plan_.device.is_cpu(); ++life) {
      EXPECT_GE(ledger_.lives[life].witnessed, ledger_.lives[life].sent);
    }

    // A GPU's publisher also has a pool for downloads, which shrinks to one segment when idle.
    await("the publisher to give memory back",
          [&] { return footprint(workers_[steady_publisher]->pid()).mappings <= 4; });
    if (!plan_.device.is_cpu()) std::this_thread::sleep_for(1500ms);
    Footprints footprints;
    footprints.device_bytes = Child([&](const Line& test) {
                                test.say(static_cast<std::int64_t>(plan_.device_bytes_in_use()));
                              }).hear();
    std::cout << "after " << kills_ << " kills and " << stops_ << " stops: " << sent << " sent, "
              << footprints.device_bytes << " bytes in use on the device";
    for (std::size_t seat = 0; seat < first_victim; ++seat) {
      const Footprint& now = footprints.workers[seat] = footprint(workers_[seat]->pid());
      std::cout << "\n  seat " << seat << ": " << ledger_.seats[seat].messages << " messages, "
                << ledger_.seats[seat].dropped << " dropped, " << now.descriptors
                << " descriptors, " << now.mapped_bytes << " bytes shared, " << now.private_bytes
                << " private";
    }
    std::cout << '\n';
    ledger_.rest_wanted = false;
    await("the publisher to go on", [&] { return !ledger_.resting; });
    return footprints;
  }

 private:
  std::size_t below(std::size_t bound) { return random_() % bound; }

  void await(const char* what, const std::function<bool()>& condition) const {
    if (!eventually([&] { return ledger_.failed || condition(); })) {
      throw std::runtime_error(std::string("a hang, while waiting for ") + what);
    }
    if (ledger_.failed) throw std::runtime_error("a worker failed");
  }

  void await_progress(std::size_t seat) const {
    const std::uint64_t before = ledger_.seats[seat].messages;
    await("a message", [&] { return ledger_.seats[seat].messages > before; });
  }

  // Only a lossless subscriber may hold the others up.
  void stop(std::size_t seat) {
    workers_[seat]->stop();
    ++stops_;
    if (!is_lossless_[seat] && seat != steady_publisher) await_progress(lossless_witness);
  }

  void start(std::size_t seat) {
    if (workers_[seat]) {
      workers_[seat].reset();
      ++kills_;
    }
    const bool publishes = seat >= steady_publisher && seat < first_victim_subscriber;
    const bool is_witness = seat < steady_publisher;
    is_lossless_[seat] = is_witness ? seat == lossless_witness : !publishes && below(2) == 0;
    SubscriberOptions options{.depth = 1 + below(8)};
    if (is_lossless_[seat]) options.delivery = Delivery::lossless;
    if (!is_witness && below(3) == 0) options.device = Device::cpu();
    const std::size_t life = publishes ? lives_++ : 0;

    workers_[seat].emplace([&](const Line&) {
      try {
        if (publishes) {
          publish_for_ever(plan_, ledger_, ledger_.seats[seat], life);
        } else {
          subscribe_for_ever(plan_, ledger_, ledger_.seats[seat], options, is_witness);
        }
      } catch (const std::exception& error) {
        ADD_FAILURE() << error.what();
      }
      std::fflush(nullptr);
      ledger_.failed = true;
    });
  }

  const ChaosPlan plan_;
  std::mt19937 random_;
  Ledger& ledger_ = shared_with_children<Ledger>();
  std::array<std::optional<Child>, seats> workers_;
  std::array<bool, seats> is_lossless_{};
  std::size_t lives_ = 0;
  int kills_ = 0;
  int stops_ = 0;
};

}  // namespace

void run_chaos(ChaosPlan plan) {
  const auto kills = static_cast<int>(from_environment("TENSORBUS_CHAOS_KILLS", plan.kills));
  plan.seed = from_environment("TENSORBUS_CHAOS_SEED", plan.seed);
  Supervisor supervisor(plan);
  supervisor.wreak_havoc(kills / 5);
  const Footprints warm = supervisor.rest();
  supervisor.wreak_havoc(kills - kills / 5);
  const Footprints after = supervisor.rest();
  EXPECT_LE(after.device_bytes, warm.device_bytes + 8 * mebibyte);
  // That one segment of downloads may be new, or of another size.
  const std::size_t leeway = plan.device.is_cpu() ? 0 : 1;
  for (std::size_t seat = 0; seat < first_victim; ++seat) {
    const Footprint& first = warm.workers[seat];
    const Footprint& last = after.workers[seat];
    EXPECT_LE(last.descriptors, first.descriptors + leeway);
    EXPECT_LE(last.mapped_bytes, first.mapped_bytes + leeway * 8 * mebibyte);
    if (!is_sanitized) {
      EXPECT_LT(last.private_bytes, first.private_bytes + 2 * mebibyte);
    }
  }
}

}  // namespace tensorbus::testing
