#include <csignal>
#include <memory>

#include "cli/commands.hpp"
#include "cli/file.hpp"
#include "cli/interrupt.hpp"
#include "cli/options.hpp"
#include "cli/output.hpp"
#include "cli/record_intake.hpp"
#include "cli/reminder.hpp"
#include "ros/recording.hpp"
#include "serve/setting_values.hpp"

namespace tensorbus::cli {
namespace {

using namespace std::chrono_literals;
using Clock = Intake::Clock;
using detail::concat;
using detail::quote;

/// The longest that a message stays in an open chunk, which a killed recorder loses.
constexpr auto max_chunk_age = 500ms;

struct Arguments {
  std::vector<std::string> topics;
  std::string output;
  std::string compression = "zstd";
  std::optional<std::uint64_t> count;
  std::optional<std::size_t> buffer;
  Delivery delivery = Delivery::latest;
  bool force = false;
  bool bgr = false;
};

/// Writes what an intake receives, and says what is missing.
class Recorder {
 public:
  Recorder(Intake& intake, mcap::Writer& file, bool bgr)
      : intake_(intake),
        file_(file),
        topics_(intake.topics()),
        recording_(file, topics_, bgr),
        added_(topics_.size()),
        refused_(topics_.size()),
        reported_(topics_.size()) {}

  void run() {
    Clock::time_point next_flush = Clock::now() + max_chunk_age;
    Clock::time_point next_report = Clock::now();
    while (!intake_.has_ended()) {
      if (const auto arrival = intake_.take(next_flush)) add(*arrival);
      const Clock::time_point now = Clock::now();
      if (now >= next_flush) {
        file_.flush();
        next_flush = now + max_chunk_age;
      }
      if (now >= next_report) {
        report_new_misses();
        next_report = now + 1s;
      }
    }
    file_.flush();
  }

  void finish() {
    recording_.add_missed(missed());
    file_.finish();
  }

  void report_topics() const {
    const std::vector<std::uint64_t> counts = missed();
    for (std::size_t topic = 0; topic < topics_.size(); ++topic) {
      report(concat(quote(topics_[topic]), ": ", added_[topic], " recorded, ", counts[topic],
                    " missed"));
    }
  }

 private:
  void add(const Intake::Arrival& arrival) {
    const auto refuse = [&](const Error& cause) {
      if (refused_[arrival.topic]++ > 0) return;
      report(concat("cannot record message ", arrival.message.sequence(), " of ",
                    quote(topics_[arrival.topic]), ": ", cause.what()));
    };
    try {
      recording_.add(arrival.topic, ros::Sample(arrival.message), arrival.time_ns);
      ++added_[arrival.topic];
    } catch (const ros::EncodeError& cause) {
      refuse(cause);
    } catch (const LimitError& cause) {
      refuse(cause);
    }
  }

  std::vector<std::uint64_t> missed() const {
    std::vector<std::uint64_t> counts = intake_.missed();
    for (std::size_t topic = 0; topic < counts.size(); ++topic) counts[topic] += refused_[topic];
    return counts;
  }

  void report_new_misses() {
    const std::vector<std::uint64_t> counts = intake_.missed();
    for (std::size_t topic = 0; topic < topics_.size(); ++topic) {
      if (counts[topic] == reported_[topic]) continue;
      report(concat("missed ", counts[topic] - reported_[topic], " messages of ",
                    quote(topics_[topic]),
                    "; --compression none takes less processor time, and with --delivery ",
                    "lossless the publisher waits instead"));
    }
    reported_ = counts;
  }

  Intake& intake_;
  mcap::Writer& file_;
  const std::vector<std::string> topics_;
  ros::Recording recording_;
  std::vector<std::uint64_t> added_;
  std::vector<std::uint64_t> refused_;
  std::vector<std::uint64_t> reported_;
};

void record_into(mcap::Writer& file, Intake& intake, bool bgr) {
  Recorder recorder(intake, file, bgr);
  try {
    recorder.run();
  } catch (const Error& cause) {
    // The chunk that failed has been taken back, which may have left room for the summary.
    const char* state = "";
    try {
      recorder.finish();
    } catch (const Error&) {
      state = ", but has no index";
    }
    detail::fail<Error>(cause.what(), ". It holds the first ", file.message_count(), " messages",
                        state);
  }
  recorder.report_topics();
  try {
    recorder.finish();
  } catch (const Error& cause) {
    detail::fail<Error>(cause.what(), ". It holds those messages, but may have no index");
  }
}

void record(const Arguments& arguments) {
  std::signal(SIGXFSZ, SIG_IGN);  // A limit on a file's size is then met as a full disk is.
  const std::size_t usual_mib = arguments.delivery == Delivery::latest ? 256 : 16;
  const std::size_t buffer = arguments.buffer.value_or(usual_mib << 20);
  // A topic's name is checked before the file is touched. Ctrl-C must find a handler from the
  // moment that a publisher can see us.
  std::atomic<bool> interrupted = false;
  const OnInterrupt interrupt([&interrupted] { interrupted = true; });
  Intake intake(arguments.topics, {arguments.delivery, buffer, arguments.count}, interrupted);

  naming_the_file("write", arguments.output, [&] {
    const std::string compression = arguments.compression == "none" ? "" : arguments.compression;
    mcap::Writer file(arguments.output, {compression, arguments.force});
    const Reminder reminder([&] { return note_of_absent_publisher(arguments.topics); });
    record_into(file, intake, arguments.bgr);
    report(concat("wrote ", detail::format_bytes(file.size()), " to ", quote(arguments.output)));
  });
}

}  // namespace

void add_record(CLI::App& app) {
  const auto arguments = std::make_shared<Arguments>();
  CLI::App& command = *app.add_subcommand("record", "Record topics into an MCAP file");
  command.add_option("topics", arguments->topics)->type_name("TOPIC")->required();
  command.add_option("-o,--output", arguments->output, "The file to write")
      ->type_name("FILE.mcap")
      ->check([](const std::string& text) { return text.empty() ? "name a file" : ""; })
      ->required();
  add_number(command, "--count", arguments->count, 0, "Exit after N messages, of all topics");
  command.add_option("--compression", arguments->compression, "Of the chunks; by default zstd")
      ->type_name("zstd|lz4|none")
      ->check([](const std::string& text) {
        const bool known = text == "zstd" || text == "lz4" || text == "none";
        return known ? "" : concat("expected zstd, lz4 or none, but got ", quote(text));
      });
  add_delivery(command, arguments->delivery);
  command.get_option("--delivery")
      ->description(
          "When the buffer is full: miss messages (the default), or make publishers wait");
  const auto read_buffer = [arguments](const std::string& text) {
    arguments->buffer = detail::parse_bytes(text);
    if (*arguments->buffer < 1 << 20)
      detail::fail<ArgumentError>("expected 1MiB or more, but got ", quote(text));
  };
  add_value(command, "--buffer", read_buffer,
            "How much may wait for the disk; by default 256MiB, or 16MiB if lossless")
      ->type_name("SIZE");
  command.add_flag("--bgr", arguments->bgr, "Colour images not named as an encoding are BGR");
  command.add_flag("--force", arguments->force, "Replace the file if it exists");
  command.callback([arguments] { record(*arguments); });
}

}  // namespace tensorbus::cli
